-- What the models of ai.onnx.ml share: rows of features in, and scores and labels out.
local E = require("ir.expr")
local S = require("ir.size")
local common = require("ops.common")
local list = require("base.list")
local registry = require("ops.registry")
local softmax = require("ops.softmax")

local scores = {}

scores.TRANSFORM = registry.choice("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT")

-- Up to this many classes, a chain of comparisons is faster than a search along each row.
local LONGEST_CHAIN = 8

---@param x View
---@return View [rows, features], where a vector is one row
function scores.rows(x)
  common.check_rank(x, "input", 1, 2)
  return #x.shape == 1 and x:insert_axis(1) or x
end

---Winitzki's approximation, which ONNX Runtime uses too. It is good to about 0.002.
---@param p Operand
---@return Expr
local function probit(p)
  local x, shape = p * 2 - 1, 0.147
  local logarithm = E.log((1 - x) * (1 + x))
  local middle = logarithm * 0.5 + 2 / (math.pi * shape)
  local size = E.sqrt(E.sqrt(middle * middle - logarithm * (1 / shape)) - middle) * math.sqrt(2)
  return E.where(E.lt(x, 0), -size, size)
end

---@param b Builder
---@param x View [rows, classes]
---@param name string a post_transform
---@return View
function scores.transform(b, x, name)
  if name == "SOFTMAX_ZERO" then
    local largest, is_zero = b:reduce("max", x, { 2 }), E.le(E.abs(x), 1e-7)
    local powers = b:map(E.exp(E.where(is_zero, 0, x) - largest))
    return b:map(E.where(is_zero, x * powers, powers) / b:reduce("add", E.where(is_zero, 0, powers), { 2 }))
  end
  return b:map(
    name == "SOFTMAX" and softmax.probabilities(b, x, { 2 })
      or name == "LOGISTIC" and E.sigmoid(x)
      or name == "PROBIT" and probit(x)
      or x
  )
end

---Two classes' scores from one. As in ONNX Runtime, no softmax applies to them.
---@param b Builder
---@param x View [rows, 1]
---@param other Operand the first class's, unless they are logistic
---@param name string a post_transform
---@return View [rows, 2]
function scores.both(b, x, other, name)
  common.demand(name ~= "PROBIT", "PROBIT needs a score for each class")
  local is_logistic = name == "LOGISTIC"
  return b:concat(
    { b:map(is_logistic and E.sigmoid(-x) or other), b:map(is_logistic and E.sigmoid(x) or x) },
    2
  )
end

---The first column with the largest score. A NaN wins only in column 0, where nothing is found to exceed it.
---@param b Builder
---@param x View [rows, classes], of floats
---@return View int64 [rows]
function scores.best(b, x)
  local classes = S.fixed(x.shape[2], "the number of classes")
  if classes > LONGEST_CHAIN then
    local for_nan =
      b:constant(x.dtype, { classes }, list.with(list.repeated(-math.huge, classes), 1, math.huge))
    local search = { axis = 1, keepdims = 0, select_last_index = 0 } ---@type any
    return b:map((registry.onnx.operators.ArgMax.lower(b, search, b:map(E.where(E.is_nan(x), for_nan, x)))))
  end
  local best, largest = E.const("int32", 0), E.of(x:select(2, 0))
  for column = 1, classes - 1 do
    local wins = E.lt(largest, x:select(2, column))
    best, largest = E.where(wins, column, best), E.where(wins, x:select(2, column), largest)
  end
  return b:map(E.cast(best, "int64"), { shape = { x.shape[1] } })
end

---The reader has turned the main graph's text into numbers, in the attribute for integers.
---@param node Call
---@param attribute string "classlabels_ints" or "classlabels_int64s"
---@return integer[]
function scores.classes(node, attribute)
  common.demand(not (node.classlabels_strings or {})[1], "its labels are text, which a subgraph cannot have")
  common.check((node[attribute] or {})[1], "it has no class labels")
  return node[attribute]
end

---@param b Builder
---@param classes integer[]
---@param column Operand integers below #classes, or bools
---@return View int64
function scores.label(b, classes, column)
  local place = E.cast(column, "int64")
  local are_places = list.equal(classes, list.range(0, #classes - 1))
  return b:map(are_places and place or E.element(b:constant("int64", { #classes }, classes), { place }))
end

return scores
