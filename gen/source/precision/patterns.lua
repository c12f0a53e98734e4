-- Finds the operators that an exporter wrote as several nodes, so that names can match them and fusion keeps
-- them whole.

local list = require("base.list")
local registry = require("ops.registry")

local patterns = {}

---One occurrence, shared by its nodes.
---@class PatternLabel
---@field kind string the operator that the nodes stand for
---@field operands table<integer, ValueFacts> that operator's inputs, with gaps
---@field result ValueFacts

---A number is a constant near it, "x" is the operator's input, and another string is any constant. A table is
---an operator and its operands, or "any" and alternatives.
---@alias PatternTerm number|string|table

-- Wide enough for a constant that was exported in bfloat16.
local TOLERANCE = 2 ^ -7

---@param term PatternTerm
---@return PatternTerm
local function mean(term)
  -- tf2onnx writes a mean over the trailing axes as a pool.
  return { "any", { "ReduceMean", term }, { "GlobalAveragePool", term } }
end

---@param a PatternTerm
---@param b PatternTerm
---@param c PatternTerm
---@return PatternTerm
local function product(a, b, c)
  return {
    "any",
    { "Mul", a, { "Mul", b, c } },
    { "Mul", b, { "Mul", a, c } },
    { "Mul", c, { "Mul", a, b } },
  }
end

---@return PatternTerm
local function layer_norm()
  local centred = { "Sub", "x", mean("x") }
  local variance = mean({ "any", { "Pow", centred, 2 }, { "Mul", centred, centred } })
  local deviation = { "Sqrt", { "Add", variance, "epsilon" } }
  local inverse = { "any", { "Reciprocal", deviation }, { "Div", 1, deviation } }
  local normal = { "any", { "Div", centred, deviation }, { "Mul", centred, inverse } }
  local scaled = { "Mul", normal, "scale" }
  -- TensorFlow computes x * factor + (bias - mean * factor).
  local factor = { "any", { "Mul", inverse, "scale" }, inverse }
  local offset =
    { "any", { "Sub", "bias", { "Mul", mean("x"), factor } }, { "Mul", { "Neg", mean("x") }, factor } }
  return { "any", { "Add", scaled, "bias" }, scaled, normal, { "Add", { "Mul", "x", factor }, offset } }
end

---@return PatternTerm
local function gelu()
  local function erf(term)
    return { "Erf", { "any", { "Div", term, math.sqrt(2) }, { "Mul", term, math.sqrt(0.5) } } }
  end
  local slope, weight = math.sqrt(2 / math.pi), 0.044715
  local cube = { "any", { "Pow", "x", 3 }, { "Mul", "x", { "Mul", "x", "x" } } }
  local cubic = {
    "any",
    { "Mul", slope, { "Add", "x", { "Mul", weight, cube } } },
    product(slope, "x", { "Add", 1, product(weight, "x", "x") }),
  }
  local gate =
    { "any", { "Add", 1, erf("x") }, { "Add", 1, { "Tanh", cubic } }, { "Sub", 1, erf({ "Neg", "x" }) } }
  return product(0.5, "x", gate)
end

---@return PatternTerm
local function softmax()
  local powers = { "Exp", { "Sub", "x", { "ReduceMax", "x" } } }
  return { "Div", powers, { "ReduceSum", powers } }
end

---@return PatternTerm
local function rms_norm()
  local root = { "Sqrt", { "Add", mean({ "any", { "Pow", "x", 2 }, { "Mul", "x", "x" } }), "epsilon" } }
  local inverse = { "any", { "Reciprocal", root }, { "Div", 1, root } }
  local normal = { "any", { "Div", "x", root }, { "Mul", "x", inverse } }
  return { "any", { "Mul", normal, "scale" }, normal }
end

---Those that the precision files can name.
patterns.NAMED = { { kind = "LayerNormalization", term = layer_norm() }, { kind = "Gelu", term = gelu() } }
local UNNAMED = { { kind = "Softmax", term = softmax() }, { kind = "RMSNormalization", term = rms_norm() } }
---A layer normalisation is also the RMS normalisation of its centred input, and the first match stands.
patterns.ALL = list.join(patterns.NAMED, UNNAMED)

---Tries each way in which a value fits a term, until `rest` accepts one. A failure leaves no trace.
---@param term PatternTerm
---@param value ValueFacts
---@param found { nodes: NodeFacts[], values: table<string, ValueFacts> }
---@param rest fun(): boolean
---@return boolean
local function match(term, value, found, rest)
  if type(term) == "number" then
    return value.value ~= nil and math.abs(value.value - term) <= TOLERANCE * term and rest()
  elseif type(term) == "string" then
    local earlier = found.values[term]
    if earlier or value.is_constant == (term == "x") then
      return earlier == value and rest()
    end
    found.values[term] = value
    local fits = rest()
    found.values[term] = fits and value or nil
    return fits
  elseif term[1] == "any" then
    for index = 2, #term do
      if match(term[index], value, found, rest) then
        return true
      end
    end
    return false
  end
  local facts = value.producer
  if facts and (facts.node.op == "Cast" or facts.node.op == "Identity") and found.nodes[1] then
    facts = facts.inputs[1].producer
  end
  if not facts or facts.node.op ~= term[1] then
    return false
  end
  table.insert(found.nodes, facts)
  for first = 1, registry.of(facts.node).commutes and 2 or 1 do
    local function second()
      return match(term[3], facts.inputs[3 - first], found, rest)
    end
    if match(term[2], facts.inputs[first], found, term[3] and second or rest) then
      return true
    end
  end
  table.remove(found.nodes)
  return false
end

---@return boolean
local function accept()
  return true
end

---@param nodes NodeFacts[] producers first
---@param wanted { kind: string, term: PatternTerm }[]
---@return table<NodeFacts, PatternLabel>
function patterns.label(nodes, wanted)
  local labels = {}
  -- Backwards, so that a pattern is found with its optional last nodes.
  for index = #nodes, 1, -1 do
    local facts = nodes[index]
    for _, pattern in ipairs(wanted) do
      local found, result = { nodes = {}, values = {} }, facts.outputs[1]
      if result and not labels[facts] and match(pattern.term, result, found, accept) then
        local operands = { found.values.x, found.values.scale, found.values.bias }
        local label = { kind = pattern.kind, operands = operands, result = result }
        for _, member in ipairs(found.nodes) do
          labels[member] = label
        end
      end
    end
  end
  return labels
end

return patterns
