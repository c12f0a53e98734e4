-- x (1 + erf(x / sqrt 2)) / 2 becomes one function. That needs no accuracy near erf's 0, which the sum with 1
-- throws away, and so takes half the time. It comes before fusion, whose settings then change no bit.
local E = require("ir.expr")
local graph = require("ir.graph")
local list = require("base.list")
local rewrite = require("optimise.rewrite")

local RULE = { name = "gelu", exact = false, kinds = { "map" } }
local STEPS, MOST_STEPS = list.inverse({ "mul", "div", "add", "erf" }), 5

---@param expr Expr
---@param op string
---@param constant number
---@return Expr? the other operand, if the expression is that operation with that constant
local function beside(expr, op, constant)
  for place = op == "div" and 2 or 1, expr.op == op and 2 or 0 do
    local value = expr.args[place].value
    if value and math.abs(value / constant - 1) < 0x1p-22 then
      return expr.args[3 - place]
    end
  end
  return nil
end

---@param expr Expr
---@return Expr? x if it is erf(x / sqrt 2)
local function under_erf(expr)
  local scaled = expr.op == "erf" and expr.args[1]
  return scaled and (beside(scaled, "div", math.sqrt(2)) or beside(scaled, "mul", math.sqrt(0.5))) or nil
end

---@param expr Expr
---@param x Expr
---@return Expr[]
local function factors(expr, x)
  local is_product = expr.op == "mul" and expr ~= x
  return is_product and list.join(factors(expr.args[1], x), factors(expr.args[2], x)) or { expr }
end

---@param expr Expr
---@return Expr? x if it is the GELU of that, as the operator or an exporter writes it
local function argument(expr)
  local erf = list.find(E.walk(expr), under_erf)
  local x = erf and erf.dtype == "float32" and under_erf(erf)
  if not (erf and x) then
    return nil
  end
  local found = factors(expr, x)
  local is_written_out = #found == 3
    and list.index_of(found, x)
    and list.find_by(found, "value", 0.5)
    and (list.index_of(found, erf + 1) or list.index_of(found, 1 + erf))
  return (is_written_out or expr == x * E.fma(erf, 0.5, 0.5)) and x or nil
end

---@param node Node
---@param uses Uses
---@param steps integer
---@param taken Node[] gets the nodes whose work it has
---@return Expr the node's, with that many steps before it that nothing else reads
local function with_steps(node, uses, steps, taken)
  return E.substitute(node.expr, function(expr)
    local step = steps > 0 and expr.op == "load" and uses:private_producer(expr.view.tensor, node)
    local is_step = step
      and step.kind == "map"
      and step.origin
      and STEPS[step.expr.op]
      and step.output.dtype == "float32"
      and E.load(step.output) == expr
    if not (step and is_step) then
      return nil
    end
    taken[#taken + 1] = step
    return with_steps(step, uses, steps - 1, taken)
  end)
end

---@type Rewrite
local function joined(node, uses, entry)
  for steps = 0, node.expr.op == "mul" and MOST_STEPS or -1 do
    local taken = {}
    local x = argument(with_steps(node, uses, steps, taken))
    if x then
      for _, step in ipairs(taken) do
        entry.joined_steps[step.origin] = step.origin ~= node.origin and "GELU" or nil
      end
      return list.changed(node, { expr = E.gelu(x) }), table.unpack(list.reversed(taken))
    end
  end
  return nil
end

---@param entry Entry
return function(entry)
  local has_erf = list.find(graph.flatten(entry.nodes), function(node)
    return node.kind == "map" and list.find_by(E.walk(node.expr), "op", "erf") ~= nil
  end)
  entry.joined_steps = {}
  if has_erf then
    rewrite.pass(RULE, joined)(entry)
  end
end
