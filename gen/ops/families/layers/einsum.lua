-- Einsum: diagonals are views, and each contraction is a matrix product.
local S = require("ir.size")
local common = require("ops.common")
local list = require("base.list")
local registry = require("ops.registry")
local view = require("ir.view")

local define = registry.family("Matrix products")

---A letter, or for an axis under an ellipsis its place from the ellipsis's end.
---@alias Label string|integer

---An operand with one axis for each label. It has none of size 1, which is how those broadcast.
---@class Factor
---@field value View
---@field labels Label[]

---@param term string
---@param spare fun(letters: integer): integer how many axes an ellipsis stands for
---@return Label[]
local function read_labels(term, spare)
  local before, dots, after = term:match("^([a-zA-Z]*)(%.*)([a-zA-Z]*)$")
  common.check(dots == "" or dots == "...", "the term %q must be letters with at most one '...'", term)
  local labels = list.matches(before .. after, ".") ---@type Label[]
  for place = 1, dots == "" and 0 or spare(#labels) do
    table.insert(labels, #before + 1, place)
  end
  return labels
end

---@param x View
---@param labels Label[] one for each axis
---@param sizes table<Label, Size> which it adds to
local function note_sizes(x, labels, sizes)
  local own = {}
  for axis, label in ipairs(labels) do
    local length, size = x.shape[axis], sizes[label] or 1
    local broadcasts = S.any(S.equal(length, size), S.equal(length, 1), S.equal(size, 1))
    local fits = S.all(S.equal(own[label] or length, length), broadcasts)
    local name = type(label) == "string" and "subscript " .. label or "ellipsis"
    common.check(fits, "the %s stands for both %d and %d elements", name, own[label] or size, length)
    own[label], sizes[label] = length, view.common_shape({ { size }, { length } })[1]
  end
end

---@param x View
---@param labels Label[] one for each axis
---@param sizes table<Label, Size>
---@return Factor
local function new_factor(x, labels, sizes)
  local strides, own = {}, {}
  x = x:broadcast(list.map(labels, function(label, axis)
    return x.shape[axis] == 1 and 1 or sizes[label]
  end))
  for axis, label in ipairs(labels) do
    own[label], strides[label] = x.shape[axis], (strides[label] or 0) + x.strides[axis]
  end
  local kept = list.filter(list.unique(labels), function(label)
    return own[label] ~= 1
  end)
  return {
    value = view.new(x.tensor, list.pick(own, kept), list.pick(strides, kept), x.offset),
    labels = kept,
  }
end

---@param factor Factor
---@param labels Label[] all of the factor's, and perhaps others
---@return View with an axis for each
local function arranged(factor, labels)
  local axes, x = list.inverse(factor.labels), factor.value
  local shape, strides = {}, {}
  for place, label in ipairs(labels) do
    shape[place], strides[place] = x.shape[axes[label]] or 1, x.strides[axes[label]] or 0
  end
  return view.new(x.tensor, shape, strides, x.offset)
end

---@param b Builder
---@param factor Factor
---@param needed Label[]
---@return Factor summed over its other labels
local function summed(b, factor, needed)
  local kept, dropped = list.common(factor.labels, needed), list.without(factor.labels, needed)
  if #dropped == 0 then
    return factor
  end
  local x = arranged(factor, list.join(kept, dropped))
  local sums = b:reduce("add", x, list.range(#kept + 1, #x.shape))
  return { value = sums:permute(list.range(1, #kept)), labels = kept }
end

---@param b Builder
---@param left Factor
---@param right Factor
---@param needed Label[] by the output and the factors to come
---@param sizes table<Label, Size>
---@return Factor
local function contracted(b, left, right, needed, sizes)
  left, right =
    summed(b, left, list.join(needed, right.labels)), summed(b, right, list.join(needed, left.labels))
  local shared = list.common(left.labels, right.labels)
  local batch, depth = list.common(shared, needed), list.without(shared, needed)
  local rows, columns = list.without(left.labels, shared), list.without(right.labels, shared)
  local labels = list.join(batch, rows, columns)
  if #depth == 0 then
    return { value = b:map(arranged(left, labels) * arranged(right, labels)), labels = labels }
  end
  local function matrices(factor, down, across)
    local sides = { list.product(list.pick(sizes, down)), list.product(list.pick(sizes, across)) }
    return b:reshape(
      arranged(factor, list.join(batch, down, across)),
      list.join(list.pick(sizes, batch), sides)
    )
  end
  local product = b:matmul(matrices(left, rows, depth), matrices(right, depth, columns))
  return { value = b:reshape(product, list.pick(sizes, labels)), labels = labels }
end

---@param terms string the equation's left side
---@return string the ellipsis, then the letters that occur once, in alphabetical order
local function implicit_output(terms)
  local counts = {}
  for letter in terms:gmatch("[a-zA-Z]") do
    counts[letter] = (counts[letter] or 0) + 1
  end
  return "..."
    .. table.concat(list.filter(list.sorted_keys(counts), function(letter)
      return counts[letter] == 1
    end))
end

define("Einsum", "product", {
  inputs = "Nt+",
  attributes = { equation = registry.required("string") },
  note = "Three or more operands are contracted from left to right.",
  weights_first = true,
  lower = function(b, node, ...)
    local inputs, equation = { ... }, node.equation:gsub(" ", "")
    local left_side, output_term = equation:match("^(.-)%->(.*)$")
    output_term = output_term or implicit_output(equation)
    local terms = list.matches((left_side or equation) .. ",", "(.-),")
    common.check(#terms == #inputs, "its equation has %d terms for %d inputs", #terms, #inputs)
    local labelled, sizes, last_use = {}, {}, {}
    for index, term in ipairs(terms) do
      local x = inputs[index]
      local labels = read_labels(term, function(letters)
        return #x.shape - letters
      end)
      common.check(#labels == #x.shape, "the term %q does not fit the shape %s", term, x.shape)
      labelled[index] = labels
      note_sizes(x, labels, sizes)
      for _, label in ipairs(labels) do
        last_use[label] = index
      end
    end
    local factors = list.map(inputs, function(x, index)
      return new_factor(x, labelled[index], sizes)
    end)
    -- The integer keys of `sizes` are the ellipsis's labels.
    local output = read_labels(output_term, function()
      return #sizes
    end)
    local is_valid = #list.unique(output) == #output
      and list.all(output, function(label)
        return sizes[label]
      end)
    common.check(is_valid, "the output term %q repeats a subscript or has one that no input has", output_term)
    local result = factors[1]
    for index = 2, #factors do
      local needed = list.filter(list.join(result.labels, factors[index].labels), function(label)
        return last_use[label] > index
      end)
      result = contracted(b, result, factors[index], list.join(output, needed), sizes)
    end
    return arranged(summed(b, result, output), output)
  end,
})
