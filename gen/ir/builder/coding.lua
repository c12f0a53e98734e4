-- Keeps quantised weights packed for products of floats. A dequantised tensor remembers its levels, so a
-- product finds them behind whichever transposes, slices and reshapes lie between.
local E = require("ir.expr")
local S = require("ir.size")
local constants = require("ir.constants")
local dtypes = require("ir.dtypes")
local host_levels = require("host.levels")
local integers = require("base.integers")
local list = require("base.list")
local rounding = require("host.rounding")
local tensor = require("ir.tensor")
local view = require("ir.view")

---How a product's weights are packed. Each is (level - zero) * scale in float32, and then rounded.
---A word of int32 has 32 / bits levels of one column. The first four along the depth are in the lowest bits
---of its four bytes, the next four above those, and so on.
---@class Coding
---@field bits integer of a level, which has no sign
---@field block integer? levels of a column that share a scale and a zero, in whole words; by default all
---@field zero integer? of every block, unless the node has `zeros`
---@field roundings string[] dtypes
---@field quantises_input boolean? to int8 in the same blocks, whose sums are exact, scaled and added in order

---The constants that a tensor of floats is made from.
---@class LevelsBehind
---@field bits integer
---@field offset integer that makes its levels unsigned
---@field scales View with one axis
---@field zeros View as many, with the offset: uint8 or a float
---@field roundings string[]
---@field block integer? as the model has it
---@field quantises_input boolean?
---@field parts fun(b: Builder): View, View each element's level in a byte, and its scale's place as int32
---@field whole View? of the tensor, with the shape of those

---A product's fields, before their batch is broadcast.
---@alias CodedWeights { coding: Coding, weights: View, scales: View, zeros: View? }

local coding = {}

-- Fewer filters in a group have a faster kernel of their own, and would mostly be padding.
coding.FEWEST_FILTERS = 8
-- Of the weights that ingot quantises itself.
coding.BLOCK = 32

---@param whole View of floats
---@param origin LevelsBehind
---@return View whole
function coding.note(whole, origin)
  whole.tensor.dequantised = whole:covers_tensor() and list.changed(origin, { whole = whole }) or nil
  return whole
end

---@param b Builder
---@param x View of a dequantised tensor
---@return View levels
---@return View owners
local function parts_of(b, x)
  local origin = assert(x.tensor.dequantised)
  local function laid_alike(part)
    if not (list.equal(part.strides, origin.whole.strides) and part.offset == 0) then
      local copy = origin.whole:over(constants.new("part", part.dtype, part.shape).tensor)
      constants.copy(copy, part)
      part = copy
    end
    return x:over(part.tensor)
  end
  local levels, owners = origin.parts(b)
  return laid_alike(levels), laid_alike(owners)
end

---@param b Builder
---@param values View with one axis
---@param owners View
---@return View the value of each
local function owned(b, values, owners)
  return b:map(E.element(values, { E.cast(owners, "int64") }), { shape = owners.shape })
end

---A dequantised constant whose floats are worked out only if something asks for them.
---@param b Builder
---@param name string
---@param shape integer[]
---@param origin LevelsBehind without an offset or roundings
---@return View
function coding.unexpanded(b, name, shape, origin)
  local whole = view.dense(tensor.new("constant", name, "float32", list.product(shape)), shape)
  setmetatable(whole.tensor, {
    __index = function(owner, field)
      if field == "data" then
        local folder = b.new()
        local levels, owners = parts_of(folder, whole)
        local steps = folder:cast(levels, "float32") - E.cast(owned(folder, origin.zeros, owners), "float32")
        owner.data = constants.plain_floats(folder:map(steps * owned(folder, origin.scales, owners)))
      end
      return rawget(owner, field)
    end,
  })
  return coding.note(whole, origin)
end

---@param copy View that nothing will change
---@param x View that it is a copy of, perhaps in another type
---@return View copy
function coding.copied(copy, x)
  local origin = x.tensor.dequantised
  if not origin or x.is_symbolic or dtypes[copy.dtype].compute ~= "float32" then
    return copy
  end
  local function parts(b)
    return parts_of(b, x)
  end
  local is_rounded = copy.dtype ~= x.dtype and copy.dtype ~= "float32"
  local roundings = list.join(origin.roundings, { is_rounded and copy.dtype or nil })
  return coding.note(copy, list.changed(origin, { parts = parts, roundings = roundings }))
end

---@param b Builder
---@param x View
---@param highest number
---@return boolean whether it is dequantised, and its scales keep it within that size
function coding.stays_within(b, x, highest)
  local origin = x.tensor.dequantised
  return origin ~= nil and b:always(E.le(E.abs(origin.scales) * (1 << origin.bits), highest))
end

---@param x View [..., depth, columns]
---@return Buffer [..., columns, depth]
local function lines_of(x)
  x = x:move_axis(#x.shape, #x.shape - 1)
  return assert((x:is_contiguous() and x:covers_tensor() and x or constants.compact(x)).tensor.data)
end

---@param weights View [..., depth, columns]
---@param dtype string
---@param rows integer
---@param lines Buffer [..., columns, rows]
---@return View [..., rows, columns]
local function from_lines(weights, dtype, rows, lines)
  local rank = #weights.shape
  local shape = list.join(list.slice(weights.shape, 1, rank - 2), { weights.shape[rank], rows })
  return constants.new(weights.tensor.name, dtype, shape, lines):move_axis(rank, rank - 1)
end

---@param b Builder
---@param weights View [..., depth, columns]
---@param levels Buffer [..., columns, depth]
---@param offset integer
---@param scales View [..., blocks, columns]
---@param form Coding
---@return CodedWeights without zeros
local function packed(b, weights, levels, offset, scales, form)
  local depth, per_word = S.high(weights.shape[#weights.shape - 1]), 32 // form.bits
  local count = integers.round_up(depth, form.block or per_word) // per_word
  local words = from_lines(weights, "int32", count, host_levels.pack(levels, depth, count, form.bits, offset))
  words.tensor.floats = weights
  local short = list.find({ "float16", "bfloat16" }, function(dtype)
    return scales.dtype == "float32" and b:always(E.eq(E.cast(scales, dtype), scales))
  end)
  scales = constants.converted(scales, short or scales.dtype)
  scales.tensor.name = weights.tensor.name
  return { coding = form, weights = words, scales = tensor.for_purpose(scales, "scales") }
end

---@param b Builder
---@param weights View [..., depth, columns] of a dequantised tensor
---@return CodedWeights? nil unless its blocks lie along the depth, in whole words
local function as_stored(b, weights)
  local origin, axis = assert(weights.tensor.dequantised), #weights.shape - 1
  local depth, levels, owners = S.high(weights.shape[axis]), parts_of(b, weights)
  local found = host_levels.block_length(lines_of(owners), depth)
  local block = origin.quantises_input and origin.block or found > 0 and found or nil
  if found % (32 // origin.bits) ~= 0 then
    return nil
  end
  owners = owners:slice(axis, 0, integers.ceil_div(depth, block or depth), block)
  local form = {
    bits = origin.bits,
    block = block,
    roundings = origin.roundings,
    quantises_input = origin.quantises_input,
  }
  local coded = packed(b, weights, lines_of(levels), origin.offset, owned(b, origin.scales, owners), form)
  local first = origin.zeros:select(1, 0)
  if first.dtype == "uint8" and b:always(E.eq(origin.zeros, first)) then
    form.zero = constants.values(first)[1] --[[@as integer]]
  else
    coded.zeros = tensor.for_purpose(constants.compact(owned(b, origin.zeros, owners)), "zeros")
    coded.zeros.tensor.name = weights.tensor.name
  end
  return coded
end

---@param lines View [..., depth], a constant
---@param dtype string int4 or int8
---@param channels integer? in each tap of the depth
---@return View levels
---@return View scales [..., blocks]
function coding.quantised(lines, dtype, channels)
  local rank, name = #lines.shape, lines.tensor.name
  local depth, floats =
    S.high(lines.shape[rank]), lines.dtype == "float32" and constants.compact(lines) or lines
  local levels, scales =
    rounding.in_blocks(constants.plain_floats(floats), depth, channels or depth, dtypes[dtype].bits)
  local shape = list.with(lines.shape, rank, integers.ceil_div(depth, coding.BLOCK))
  return constants.new(name, dtype, lines.shape, levels),
    tensor.for_purpose(constants.new(name, "bfloat16", shape, scales), "scales")
end

---@param b Builder
---@param weights View [..., depth, columns], a constant
---@param dtype string
---@param channels integer
---@return CodedWeights
local function as_quantised(b, weights, dtype, channels)
  local rank, bits = #weights.shape, dtypes[dtype].bits
  local levels, scales = coding.quantised(weights:move_axis(rank, rank - 1), dtype, channels)
  local form = { bits = bits, block = coding.BLOCK, zero = 1 << bits - 1, roundings = {} }
  return packed(b, weights, assert(levels.tensor.data), form.zero, scales:move_axis(rank, rank - 1), form)
end

-- A model is lowered several times, and a layer in an unrolled loop once for each turn.
---@type table<Tensor, table<string, CodedWeights|false>>
local coded_forms = setmetatable({}, { __mode = "k" })

---@param self Builder
---@param weights View
---@return boolean whether a product would try to pack them
function coding.is_wanted(self, weights)
  return self.weight_type and weights.tensor.role == "constant"
    or not self.weight_type and weights.tensor.dequantised ~= nil
end

---@param weights View
---@param length Size of a piece of their depth
---@param longest integer
---@return Size length raised if a little more is whole blocks
function coding.whole_blocks(weights, length, longest)
  local block = (weights.tensor.dequantised or {}).block
  local whole = block and integers.round_up(length, block)
  return whole and S.high(whole) <= longest and whole or length
end

---Gives a product its weights packed, if they can be.
---@param self Builder
---@param node table
function coding.pack_weights(self, node)
  local weights = node.weights
  if
    node.kind == "window"
    or node.zero
    or not coding.is_wanted(self, weights)
    or node.input:is_constant()
  then
    return
  end
  local rank, batch = #weights.shape, list.slice(weights.shape, 1, #weights.shape - 2)
  for axis in ipairs(batch) do
    weights = weights.strides[axis] == 0 and weights:slice(axis, 0, 1) or weights
  end
  local is_narrow = node.kind == "conv" and S.high(weights.shape[rank]) < coding.FEWEST_FILTERS
  if weights.is_symbolic or weights:count() == 0 or is_narrow then
    return
  end
  local forms, key = coded_forms[weights.tensor] or {}, weights:key() .. (self.weight_type or "")
  coded_forms[weights.tensor] = forms
  if forms[key] == nil then
    local channels = S.high(node.input.shape[#node.input.shape])
    forms[key] = self.weight_type and as_quantised(self.new(), weights, self.weight_type, channels)
      or as_stored(self.new(), weights)
      or false
  end
  for field, value in pairs(forms[key] or {}) do
    node[field] = field == "coding" and value
      or value:broadcast(list.join(batch, list.slice(value.shape, rank - 1)))
  end
end

return coding
