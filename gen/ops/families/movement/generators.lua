-- Operators that make tensors from attributes and shapes.
local E = require("ir.expr")
local common = require("ops.common")
local dtypes = require("ir.dtypes")
local errors = require("base.errors")
local limits = require("base.limits")
local registry = require("ops.registry")
local tensor = require("ir.tensor")

local define = registry.family("Generators")

local FLOAT32_CODE = 1

define("Constant", "generator", {
  inputs = "",
  attributes = {
    value = registry.optional("tensor"),
    value_float = registry.optional("float"),
    value_floats = registry.optional("floats"),
    value_int = registry.optional("int"),
    value_ints = registry.optional("ints"),
    value_string = registry.optional("string"),
    value_strings = registry.optional("strings"),
    sparse_value = registry.optional("tensor"),
  },
  note = "Strings are refused.",
  lower = function(b, node)
    if node.value_string or node.value_strings then
      errors.input("the type string is not supported; ingot has bool, integer and float tensors")
    end
    local given = { node.value and common.constant(b:name(), node.value) }
    given[#given + 1] = node.sparse_value and common.constant(b:name(), node.sparse_value)
    for _, kind in ipairs({ "float", "int" }) do
      local dtype = kind == "float" and "float32" or "int64"
      local single, several = node["value_" .. kind], node["value_" .. kind .. "s"]
      given[#given + 1] = single and b:constant(dtype, {}, { single })
      given[#given + 1] = several and b:constant(dtype, { #several }, several)
    end
    common.check(#given == 1, "it has %d values but must have one", #given)
    return given[1]
  end,
})

define("ConstantOfShape", "generator", {
  inputs = "I",
  attributes = { value = registry.optional("tensor") },
  lower = function(b, node, shape_input)
    local value = node.value and common.constant(b:name(), node.value) or b:fill("float32", {}, 0)
    local shape = common.values(shape_input, "shape")
    tensor.checked_size(value.dtype, shape)
    return common.scalar(value, "value"):broadcast(shape)
  end,
})

---@param b Builder
---@param start View
---@param limit View
---@param delta View
---@return number which may be too large, or NaN
local function range_length(b, start, limit, delta)
  local first, last, step =
    common.value(start, "start"), common.value(limit, "limit"), common.value(delta, "delta")
  common.check(step ~= 0, "its delta is 0")
  if step > 0 and last <= first or step < 0 and last >= first then
    return 0
  elseif common.is_float(start) then
    return -(-common.value(b:map(limit - start), "limit") / step // 1)
  end
  -- The distance between two int64 values needs all 64 bits.
  local distance = E.const("uint64", step > 0 and last - first or first - last)
  return common.value(b:map(E.cast((distance - 1) / math.abs(step) + 1, "float64")), "limit")
end

define("Range", "generator", {
  inputs = "NTT",
  attributes = { stash_type = registry.choice(FLOAT32_CODE) },
  keeps_types = "coordinates keep the model's types",
  lower = function(b, _, start, limit, delta)
    common.check(dtypes[start.dtype].kind ~= "uint", "its inputs are %s but must be signed", start.dtype)
    start, limit, delta =
      common.scalar(start, "start"), common.scalar(limit, "limit"), common.scalar(delta, "delta")
    local length = range_length(b, start, limit, delta)
    common.demand(
      length <= limits.fold_elements,
      "its length must be a number up to %d",
      limits.fold_elements
    )
    local shape = { math.tointeger(length) }
    return start + E.cast(E.coordinate(shape, 1), dtypes[start.dtype].compute) * delta
  end,
})
