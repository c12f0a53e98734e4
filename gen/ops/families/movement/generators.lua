-- Operators that make tensors from attributes and shapes.
local E = require("ir.expr")
local S = require("ir.size")
local common = require("ops.common")
local cuts = require("ops.cuts")
local dtypes = require("ir.dtypes")
local errors = require("base.errors")
local limits = require("base.limits")
local list = require("base.list")
local positions = require("ops.positions")
local registry = require("ops.registry")
local tensor = require("ir.tensor")
local view = require("ir.view")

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
    local shape = common.shape(b, common.sizes(b, shape_input, "shape"), shape_input, "shape")
    tensor.checked_size(value.dtype, shape)
    return common.scalar(value, "value"):broadcast(shape)
  end,
})

---@param start Operand
---@param limit Operand
---@param delta Operand
---@return Expr a float64, which may be too large, or NaN
local function step_count(start, limit, delta)
  local rises = E.lt(0, delta)
  local low, high = E.where(rises, start, limit), E.where(rises, limit, start)
  if common.is_float(start) then
    return E.ceil(E.cast(E.max(high - low, 0), "float64") / E.cast(E.abs(delta), "float64"))
  end
  -- The distance between two int64 values needs all 64 bits.
  local distance = E.cast(high, "uint64") - E.cast(low, "uint64")
  local step = E.cast(E.abs(E.cast(delta, "int64")), "uint64")
  return E.where(E.lt(low, high), E.cast((distance - 1) / step + 1, "float64"), 0)
end

---@param b Builder
---@param start View
---@param limit View
---@param delta View
---@return Size
local function range_length(b, start, limit, delta)
  common.check(not b:always(E.eq(delta, 0)), "its delta is 0")
  b:check(b:map(E.cast(delta, "bool")), "SHAPE_MISMATCH")
  local count = step_count(start, limit, delta)
  if view.are_constant({ start, limit, delta }) then
    local length, most = common.value(b:map(count), "limit"), limits.fold_elements
    common.demand(length <= most, "its length must be a number up to %d", most)
    return math.tointeger(length) --[[@as integer]]
  end
  local sizes = not common.is_float(start)
    and list.flat_map({ start, limit, delta }, function(operand)
      return b:sizes_in(operand)
    end)
  if sizes and sizes[1] == 0 and sizes[3] == 1 then
    return S.most(sizes[2], 0)
  elseif sizes and math.max(table.unpack(list.map(sizes, S.magnitude))) <= limits.tensor_bytes then
    local first, last, step = table.unpack(sizes)
    return positions.count(S.most(S.choose(S.less(0, step), last - first, first - last), 0), step)
  end
  return S.most(b:sizes_in(b:map(E.cast(count, "int64")))[1], 0)
end

define("Range", "generator", {
  inputs = "NTT",
  attributes = { stash_type = registry.choice(FLOAT32_CODE) },
  keeps_types = "coordinates keep the model's types",
  lower = function(b, _, start, limit, delta)
    common.check(dtypes[start.dtype].kind ~= "uint", "its inputs are %s but must be signed", start.dtype)
    start, limit, delta =
      common.scalar(start, "start"), common.scalar(limit, "limit"), common.scalar(delta, "delta")
    local shape = { cuts.bounded(b, range_length(b, start, limit, delta)) }
    return start + E.cast(E.coordinate(shape, 1), dtypes[start.dtype].compute) * delta
  end,
})
