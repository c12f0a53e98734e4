-- The product of floats with weights that a file has packed in blocks.
local E = require("ir.expr")
local S = require("ir.size")
local coding = require("ir.builder.coding")
local common = require("ops.common")
local constants = require("ir.constants")
local integers = require("base.integers")
local levels = require("ops.levels")
local list = require("base.list")
local registry = require("ops.registry")
local tensor = require("ir.tensor")
local view = require("ir.view")

local define = registry.family("Quantisation", "com.microsoft")

local FLOATS = { "float32", "float16", "bfloat16" }
-- The sums of such a block, of any levels and any int8, are exact in float32.
local LONGEST_INT8_BLOCK = 256

---@param b Builder
---@param x View
---@param what string
---@param shape integer[]
---@return View in that shape, which files have flattened in several ways
local function shaped(b, x, what, shape)
  common.check(
    S.equal(x:count(), list.product(shape)),
    "its %s has the shape %s but must be %s",
    what,
    x.shape,
    shape
  )
  return b:reshape(x, shape)
end

---@param b Builder
---@param bytes View [lines, bytes], each with its first level in the lowest bits
---@param bits integer
---@param count integer
---@return View [lines, count] with a level in each byte
local function unpacked(b, bytes, bits, count)
  if bits < 8 and bytes:is_constant() then
    return constants.unpacked(bytes, "uint" .. bits):slice(2, 0, count)
  end
  local per_byte, length = 8 // bits, bytes.shape[2]
  local apart = b:allocate("uint8", { bytes.shape[1], length * per_byte })
  local parts = list.map(list.range(0, per_byte - 1), function(part)
    local level = E.band(E.shr(bytes, part * bits), (1 << bits) - 1)
    return b.assignment(apart:slice(2, part, length, per_byte), level)
  end)
  return b:commit(apart, parts):slice(2, 0, count)
end

---@param b Builder
---@param node Call
---@param zeros View?
---@param blocks integer
---@return View [N, blocks]
local function zero_points(b, node, zeros, blocks)
  if not zeros then
    return b:fill("uint8", { node.N, blocks }, 1 << node.bits - 1)
  elseif common.is_float(zeros) then
    return shaped(b, zeros, "zero_points", { node.N, blocks })
  end
  local bytes = shaped(b, zeros, "zero_points", { node.N, integers.ceil_div(blocks * node.bits, 8) })
  return b:cast(unpacked(b, bytes, node.bits, blocks), "uint8")
end

---@param b Builder
---@param node Call
---@param bytes View
---@param scales View
---@param zeros View?
---@return View [N, K]
local function weights_of(b, node, bytes, scales, zeros)
  levels.check_scales(scales)
  local block, shape = node.block_size, { node.N, node.K }
  local blocks = integers.ceil_div(node.K, block)
  bytes = shaped(b, bytes, "B", { node.N, blocks, block * node.bits // 8 })
  bytes = b:reshape(bytes, { node.N, bytes:count() // node.N })
  scales, zeros = shaped(b, scales, "scales", { node.N, blocks }), zero_points(b, node, zeros, blocks)
  local function spread(builder, values)
    return builder:reshape(values:insert_axis(3, block), { node.N, blocks * block }):slice(2, 0, node.K)
  end
  if not view.are_constant({ bytes, scales, zeros }) then
    local steps = b:cast(unpacked(b, bytes, node.bits, node.K), "float32")
    return b:map((steps - E.cast(spread(b, zeros), "float32")) * spread(b, scales))
  end
  return coding.unexpanded(b, bytes.tensor.name, shape, {
    bits = node.bits,
    offset = 0,
    block = block,
    scales = b:reshape(scales, { scales:count() }),
    zeros = b:reshape(zeros, { zeros:count() }),
    roundings = {},
    quantises_input = node.accuracy_level == 4 and zeros.dtype == "uint8" and block <= LONGEST_INT8_BLOCK
      or nil,
    parts = function(folder)
      local owners = folder:cast(view.dense(tensor.index, scales.shape), "int32")
      return unpacked(folder, bytes, node.bits, node.K), spread(folder, owners)
    end,
  })
end

-- So that a model which is lowered again packs its weights only once.
---@type table<Tensor, table<string, View>>
local constant_weights = setmetatable({}, { __mode = "k" })

define("MatMulNBits", "product", {
  inputs = "FIFnif",
  attributes = {
    K = registry.required("int"),
    N = registry.required("int"),
    bits = registry.choice(4, 2, 8),
    block_size = registry.required("int"),
    accuracy_level = registry.choice(0, 1, 2, 3, 4),
    weight_prepacked = registry.choice(0),
  },
  note = "Levels 1 to 3 of `accuracy_level` compute in float32, like 0. `g_idx` is refused.",
  lower = function(b, node, x, bytes, scales, zeros, groups, bias)
    local block = node.block_size
    common.demand(
      not groups,
      "its g_idx is not supported; quantise the model without reordering its channels"
    )
    common.check(node.K > 0 and node.N > 0, "K is %d and N is %d, but both must be positive", node.K, node.N)
    common.check(
      block >= 16 and block & block - 1 == 0,
      "block_size is %d but must be a power of two from 16 up",
      block
    )
    levels.check_type(x.dtype, "A", FLOATS)
    levels.check_type(bytes.dtype, "B", { "uint8" })
    levels.check_type(scales.dtype, "scales", FLOATS)
    levels.check_type((zeros or bytes).dtype, "zero_points", list.join({ "uint8" }, FLOATS))
    levels.check_type((bias or x).dtype, "bias", FLOATS)
    tensor.checked_size("float32", { node.N, math.max(node.K, block) })
    local sizes = { node.K, node.N, node.bits, block, node.accuracy_level }
    local key = table.concat(list.join(sizes, { bytes:key(), scales:key(), zeros and zeros:key() }), " ")
    local known = constant_weights[bytes.tensor] or {}
    local weights = known[key] or weights_of(b, node, bytes, scales, zeros)
    constant_weights[bytes.tensor], known[key] = known, weights:is_constant() and weights or nil
    local product = common.as_matrices(x, weights:move_axis(1, 2), function(left, right)
      return b:matmul(left, right)
    end)
    return bias and product + common.check_shape(bias, "bias", { node.N }) or product
  end,
})
