-- The random operators. An element is a function of a key and of its row-major index, so no order of work can
-- change it. The key comes from the caller's seed, the count of runs, the node and the turns of its loops.
local E = require("ir.expr")
local S = require("ir.size")
local common = require("ops.common")
local dtypes = require("ir.dtypes")
local host = require("host")
local list = require("base.list")
local registry = require("ops.registry")
local tensor = require("ir.tensor")
local view = require("ir.view")

local define = registry.family("Random")

local WORD_VALUES = 1 << 32

---@param key Value[] two words
---@param low Value
---@param high Value
---@return Expr[] two words
local function threefry(key, low, high)
  return { E.threefry_0(low, high, key[1], key[2]), E.threefry_1(low, high, key[1], key[2]) }
end

---@param words View
---@param first integer
---@return View[]
local function pair_at(words, first)
  return { words:select(1, first), words:select(1, first + 1) }
end

---@param b Builder
---@param node Call
---@param shape Size[]
---@return Expr[] two random words for each element
local function draw(b, node, shape)
  local draws = view.dense(tensor.draws, { 4 })
  local digest = host.sha256(b:name() .. (node.seed and "\0" .. string.pack("<f", node.seed) or ""))
  local key = threefry(pair_at(draws, 0), table.unpack(pair_at(draws, 2)))
  key = threefry(key, tonumber(digest:sub(1, 8), 16), tonumber(digest:sub(9, 16), 16))
  for _, turn in ipairs(b.loop_turns) do
    local number = E.of(turn())
    key = threefry(key, E.cast(number, "uint32"), E.cast(number / WORD_VALUES, "uint32"))
  end
  local stored = b:map(E.where(E.eq(E.cast(E.coordinate({ 2 }, 1), "int32"), 0), key[1], key[2]))
  local is_long = S.high(tensor.checked_size("uint8", shape)) > WORD_VALUES
  local index = E.load(view.dense(tensor.index, shape))
  local high = is_long and E.cast(index / WORD_VALUES, "uint32") or 0
  return threefry(pair_at(stored, 0), E.cast(index, "uint32"), high)
end

---@param word Expr
---@param bits integer how many of its highest to take
---@return Expr a float32 from 0 to 1, and below 1 if it holds that many bits
local function fraction(word, bits)
  return E.cast(E.cast(E.shr(word, 32 - bits), "int32"), "float32") * 2.0 ^ -bits
end

---@param words Expr[]
---@param dtype string
---@return Expr at least 0 and below 1
local function unit(words, dtype)
  local coarse = E.cast(fraction(words[1], 24), dtypes[dtype].compute)
  return dtype == "float64" and coarse + E.cast(fraction(words[2], 24), dtype) * 2.0 ^ -24 or coarse
end

---@param x Expr
---@param scale number
---@param shift number
---@return Expr
local function affine(x, scale, shift)
  x = scale == 1 and x or x * scale
  return shift == 0 and x or x + shift
end

---@param node Call
---@param otherwise string
---@return string
local function result_type(node, otherwise)
  return node.dtype and common.dtype(node.dtype) or otherwise
end

---@param name string
---@param attributes table<string, AttributeSpec|number>
---@param note string
---@param distribute fun(node: Call, words: Expr[], dtype: string): Expr
local function define_with_like(name, attributes, note, distribute)
  local function lower(b, node, x)
    local dtype, shape = result_type(node, x and node.declared[1].dtype or "float32"), (x or node).shape
    common.demand(
      dtypes[dtype].kind == "float",
      "its result would be %s, but dtype must be a float type",
      dtype
    )
    return b:map(E.cast(distribute(node, draw(b, node, shape), dtype), dtype), { shape = shape })
  end
  attributes.dtype, attributes.seed = registry.optional("int"), registry.optional("float")
  local with_shape = list.changed(attributes, { shape = registry.required("ints") })
  define(name, "random", { inputs = "", attributes = with_shape, note = note, lower = lower })
  define(name .. "Like", "random", {
    inputs = "A",
    attributes = attributes,
    reads_as_stored = true,
    last_bits = "blurred",
    lower = lower,
  })
end

-- Box and Muller's method. It stays in float32, whose logarithm and cosine have the same bits everywhere.
define_with_like(
  "RandomNormal",
  { mean = 0.0, scale = 1.0 },
  "See [random numbers](numerics.md#random-numbers).",
  function(node, words, dtype)
    local radius = E.sqrt(E.log(fraction(words[1], 31) + 2.0 ^ -32) * -2)
    local normal = E.cast(radius * E.cos(fraction(words[2], 24) * (2 * math.pi)), dtypes[dtype].compute)
    return affine(normal, node.scale, node.mean)
  end
)

define_with_like(
  "RandomUniform",
  { low = 0.0, high = 1.0 },
  "It stays below `high`.",
  function(node, words, dtype)
    local low, high, share = node.low, node.high, unit(words, dtype)
    common.check(math.abs(high - low) < math.huge, "low and high must be finite")
    common.check(low <= high, "low is %s, which is above high, %s", low, high)
    -- This rounds to the type's last value below `high`.
    local last = high - math.abs(high) * 0.625 * 2.0 ^ -dtypes[dtype].fraction_bits
    local is_too_wide = high - low > dtypes.float32.highest
    local value = is_too_wide and affine(share, (high - low) / 2, low / 2) * 2
      or affine(share, high - low, low)
    return E.min(value, math.max(last, low))
  end
)

define("Bernoulli", "random", {
  inputs = "F",
  attributes = { dtype = registry.optional("int"), seed = registry.optional("float") },
  lower = function(b, node, chance)
    local is_hit = E.lt(unit(draw(b, node, chance.shape), chance.dtype), chance)
    return b:map(E.cast(is_hit, result_type(node, chance.dtype)), { like = chance })
  end,
})

define("Multinomial", "random", {
  inputs = "F",
  attributes = { dtype = registry.optional("int"), sample_size = 1, seed = registry.optional("float") },
  note = "A row with a NaN, or whose largest value is infinite, gives class 0.",
  lower = function(b, node, logits)
    local dtype = result_type(node, "int32")
    common.check_rank(logits, "input", 2, 2)
    common.check(dtype == "int32" or dtype == "int64", "dtype is %s but must be int32 or int64", dtype)
    common.check(node.sample_size > 0, "sample_size is %d but must be positive", node.sample_size)
    common.check(S.at_most(1, logits.shape[2]), "its input has no classes")
    local weights = E.exp(E.cast(logits - b:reduce("max", logits, { 2 }), "float32"))
    -- A float32 sum would drop the rare classes of a large vocabulary.
    local ends = b:cast(b:scan("add", b:map(E.cast(weights, "float64")), 2), "float32")
    local shape = { logits.shape[1], node.sample_size }
    local points = b:map(unit(draw(b, node, shape), "float32") * ends:slice(2, logits.shape[2] - 1, 1))
    local is_passed = E.le(ends:insert_axis(2), points:insert_axis(3))
    return b:cast(b:reduce("add", E.cast(is_passed, "int32"), { 3 }):select(3, 0), dtype)
  end,
})
