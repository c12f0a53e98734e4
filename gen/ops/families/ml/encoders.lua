-- Categories: as columns of zeros and ones, or as other numbers.
local E = require("ir.expr")
local common = require("ops.common")
local constants = require("ir.constants")
local list = require("base.list")
local registry = require("ops.registry")

local define = registry.family("Classical features", "ai.onnx.ml")

local optional = registry.optional
local FLOATS, INTS, STRINGS, TENSOR =
  optional("floats"), optional("ints"), optional("strings"), optional("tensor")

local LONGEST_CHAIN = 8 -- of comparisons, before a binary search takes their place

define("OneHotEncoder", "classical", {
  inputs = "N",
  attributes = { cats_int64s = INTS, cats_strings = STRINGS, zeros = 1 },
  note = "With `zeros` at 0, an unknown category ends the run with `NAME_INDEX_OUT_OF_RANGE`.",
  lower = function(b, node, x)
    local categories, last = node.cats_int64s or {}, #x.shape + 1
    common.check(categories[1], "its input is numbers, but it has no cats_int64s")
    -- Floats hold small integers exactly, and keep the loop in the vector tier.
    local are_small = list.all(categories, function(category)
      return category > -(1 << 24) and category < 1 << 24
    end)
    local dtype = are_small and x.dtype ~= "float64" and "float32" or "int64"
    local value = E.cast(x, dtype)
    if common.is_float(x) and dtype == "float32" then
      value = E.where(E.lt(value, 0), E.ceil(value), E.floor(value))
    elseif common.is_float(x) then
      value = E.where(E.is_nan(x), math.mininteger, value)
    end
    local is_hot = E.eq(b:map(value):insert_axis(last), b:constant(dtype, { #categories }, categories))
    local places = list.inverse(categories)
    local are_last = list.map(categories, function(category, place)
      return places[category] == place and 1 or 0
    end)
    if list.index_of(are_last, 0) then -- of equal categories, the last counts
      is_hot = E.band(is_hot, b:constant("bool", { #categories }, are_last))
    end
    local result = b:map(E.cast(is_hot, "float32"))
    if node.zeros == 0 then
      local found = b:reduce("min", b:reduce("max", result, { last }), list.range(1, last))
      b:check(b:map(E.lt(0, found:permute({}))), "INDEX_OUT_OF_RANGE")
    end
    return result
  end,
})

---@param b Builder
---@param x View
---@param keys number[]
---@param values number[]
---@param default number
---@param dtype string of the values
---@return Operand
local function look_up(b, x, keys, values, default, dtype)
  common.check(#keys == #values, "it has %d keys but %d values", #keys, #values)
  local value_of, result = {}, E.const(dtype, default)
  for place = #keys, 1, -1 do -- of equal keys, the first counts
    if keys[place] ~= keys[place] then
      result = E.where(E.is_nan(x), E.const(dtype, values[place]), result)
    else
      value_of[keys[place]] = values[place]
    end
  end
  keys = list.sorted_keys(value_of)
  if #keys <= LONGEST_CHAIN then
    for _, key in ipairs(keys) do
      result = E.where(E.eq(x, key), E.const(dtype, value_of[key]), result)
    end
    return b:cast(b:map(result, { shape = x.shape }), dtype)
  end
  local sorted, place, left = b:constant(x.dtype, { #keys }, keys), E.const("int64", 0), #keys
  while left > 1 do
    local middle = place + left // 2
    place, left =
      E.of(b:map(E.where(E.le(E.element(sorted, { middle }), x), middle, place))), left - left // 2
  end
  local found = E.element(b:constant(dtype, { #keys }, list.pick(value_of, keys)), { place })
  return E.cast(E.where(E.eq(E.element(sorted, { place }), x), found, result), dtype)
end

---@param node Call
---@param side "keys"|"values"
---@return number[]
---@return string dtype
local function entries(node, side)
  local tensor, floats, ints = node[side .. "_tensor"], node[side .. "_floats"], node[side .. "_int64s"]
  common.check(tensor or floats or ints, "it has no %s that are numbers", side)
  return tensor and constants.values(common.constant(side, tensor)) or floats or ints,
    tensor and tensor.dtype or floats and "float32" or "int64"
end

define("LabelEncoder", "classical", {
  inputs = "N",
  attributes = {
    classes_strings = STRINGS,
    default_float = -0.0,
    default_int64 = -1,
    default_string = optional("string"),
    default_tensor = TENSOR,
    keys_floats = FLOATS,
    keys_int64s = INTS,
    keys_strings = STRINGS,
    keys_tensor = TENSOR,
    values_floats = FLOATS,
    values_int64s = INTS,
    values_strings = STRINGS,
    values_tensor = TENSOR,
  },
  lower = function(b, node, x)
    local keys, key_type = entries(node, "keys")
    local values, dtype = entries(node, "values")
    common.check(key_type == x.dtype, "its keys are %s but its input is %s", key_type, x.dtype)
    local default = node.default_tensor
        and common.value(common.constant("default", node.default_tensor), "default")
      or dtype:find("float") and node.default_float
      or node.default_int64
    return look_up(b, x, keys, values, default, dtype)
  end,
})

-- The reader makes a LabelEncoder of each one that it can give numbers.
define("CategoryMapper", "classical", {
  inputs = "I",
  attributes = { cats_int64s = INTS, cats_strings = STRINGS, default_int64 = -1, default_string = "_Unused" },
  note = "Between integers and [labels](classical.md#labels).",
  lower = function(_, _, x)
    common.demand(false, "its result is text, which a subgraph cannot have")
    return x
  end,
})
