-- Attention and rotary position embeddings.
local Builder = require("ir.builder")
local E = require("ir.expr")
local S = require("ir.size")
local check_readable = require("ops.positions").check_readable
local common = require("ops.common")
local dtypes = require("ir.dtypes")
local list = require("base.list")
local registry = require("ops.registry")
local softmax = require("ops.softmax")

local define = registry.family("Attention")

local UNBOUNDED = -1

---@param x View [batch, heads, sequence, size] or [batch, sequence, heads x size]
---@param what string
---@param heads integer?
---@param attribute string where `heads` is from
---@return View [batch, heads, sequence, size]
local function by_head(x, what, heads, attribute)
  common.check_rank(x, what, 3, 4)
  if #x.shape == 4 then
    local fitted = Builder.fitted(x, list.with(x.shape, 2, heads or x.shape[2]))
    common.check(fitted, "%s is %s but its %s has %d heads", attribute, heads, what, x.shape[2])
    return fitted --[[@as View]]
  end
  common.check(heads, "its %s has rank 3, which needs the attribute %s", what, attribute)
  local divides = heads > 0 and S.fixed(x.shape[3], "the width of its " .. what) % heads == 0
  common.check(divides, "its %s of width %d does not make %d heads", what, x.shape[3], heads)
  return x:split_axis(3, { heads, x.shape[3] // heads }):move_axis(3, 2)
end

---A product for each head, in which neighbouring heads of `left` share one of `right`.
---@param b Builder
---@param left View [batch, heads, rows, depth]
---@param right View [batch, shared heads, depth, columns]
---@return View [batch, heads, rows, columns]
local function grouped_product(b, left, right)
  local heads, shared = left.shape[2], right.shape[2]
  if heads == shared then
    return b:matmul(left, right)
  end
  local product = b:matmul(left:split_axis(2, { shared, heads // shared }), right:insert_axis(3))
  return b:reshape(product, list.with(left.shape, 4, right.shape[4]))
end

---@param b Builder
---@param node Call
---@param scores Expr
---@param shape Size[] [batch, heads, queries, keys]
---@param mask View
---@return Expr
local function with_mask(b, node, scores, shape, mask)
  local rank, is_bool = #mask.shape, mask.dtype == "bool"
  mask = is_bool and mask or b:cast(mask, scores.dtype)
  if node.opset >= 24 and rank > 0 then
    local none, missing = list.repeated(0, rank), S.most(shape[4] - mask.shape[rank], 0)
    mask = b:pad(mask, none, list.with(none, rank, missing), is_bool and 0 or -math.huge)
  end
  mask = mask:broadcast(shape)
  -- Adding minus infinity would not hide a score that is NaN or infinite.
  return is_bool and E.where(mask, scores, -math.huge)
    or E.where(E.eq(mask, -math.huge), -math.huge, scores + mask)
end

---Hides the keys that are padding, lie in a query's future or lie outside its window.
---@param b Builder
---@param node Call
---@param scores Expr
---@param shape Size[] [batch, heads, queries, keys]
---@param past Size? how many of the keys are from past_key
---@param key_counts View? nonpad_kv_seqlen
---@return Expr
local function within_reach(b, node, scores, shape, past, key_counts)
  local left, right = node.left_window_size, node.right_window_size
  common.check(math.min(left, right) >= UNBOUNDED, "a window size is %d", math.min(left, right))
  right = node.is_causal ~= 0 and 0 or right
  if not key_counts and left == UNBOUNDED and right == UNBOUNDED then
    return scores
  end
  -- Float32 counts exactly this far, and has a vector form.
  local dtype = S.high(shape[3] + shape[4]) < 1 << 24 and "float32" or "float64"
  local function positions(axis, first)
    return b:map(E.cast(E.coordinate(shape, axis) + first, dtype))
  end
  local count = key_counts and E.cast(key_counts:align(1, 4), dtype)
  -- The queries follow the past, or else are the last of the keys that count.
  local key = positions(4, 0)
  local query = count and not past and positions(3, -shape[3]) + count or positions(3, past or 0)
  scores = count and E.where(E.lt(key, count), scores, -math.huge) or scores
  scores = left ~= UNBOUNDED and E.where(E.le(query - left, key), scores, -math.huge) or scores
  return right ~= UNBOUNDED and E.where(E.le(key, query + right), scores, -math.huge) or scores
end

define("Attention", "attention", {
  inputs = "FTFaffi",
  attributes = {
    is_causal = 0,
    kv_num_heads = registry.optional("int"),
    left_window_size = UNBOUNDED,
    q_num_heads = registry.optional("int"),
    qk_matmul_output_mode = registry.choice(0, 1, 2, 3),
    right_window_size = UNBOUNDED,
    scale = registry.optional("float"),
    softcap = 0.0,
    softmax_precision = registry.optional("int"),
  },
  sets_types = true,
  note = "The softmax is computed in the widest of `softmax_precision`, Q's type and float32. "
    .. "`softcap` comes before the masks, and a query with every key masked gives 0.",
  lower = function(b, node, query, key, value, mask, past_key, past_value, key_counts)
    local q = by_head(query, "Q", node.q_num_heads, "q_num_heads")
    local k = by_head(key, "K", node.kv_num_heads, "kv_num_heads")
    local v = by_head(value, "V", node.kv_num_heads, "kv_num_heads")
    local batch, heads, queries, size = table.unpack(q.shape)
    local shared, new_keys = k.shape[2], k.shape[3]
    local divides = S.fixed(shared, "the number of heads") > 0
      and S.fixed(heads, "the number of heads") % shared == 0
    common.check(divides, "%d heads of Q cannot share %d heads of K", heads, shared)
    k = common.check_shape(k, "K, split into heads,", { batch, shared, new_keys, size })
    v = common.check_shape(v, "V, split into heads,", list.with(k.shape, 4, v.shape[4]))
    common.check(not past_key == not past_value, "it needs both past_key and past_value, or neither")
    if past_key then
      common.check_rank(past_key, "past_key", 4, 4)
      past_key = common.check_shape(past_key, "past_key", list.with(k.shape, 3, past_key.shape[3]))
      past_value = common.check_shape(past_value, "past_value", list.with(past_key.shape, 4, v.shape[4]))
      k, v = b:concat({ past_key, k }, 3), b:concat({ past_value, v }, 3)
    end

    local shape = { batch, heads, queries, k.shape[3] }
    local scale = node.scale or (1 / math.sqrt(S.fixed(size, "without a scale, the size of a head")))
    local scaled = grouped_product(b, q, k:move_axis(3, 4)) * scale
    local capped = node.softcap ~= 0 and E.tanh(scaled / node.softcap) * node.softcap or scaled
    key_counts = common.check_shape(key_counts, "nonpad_kv_seqlen", { batch })
    local masked = mask and with_mask(b, node, capped, shape, mask) or capped
    masked = within_reach(b, node, masked, shape, past_key and past_key.shape[3], key_counts)
    local code = node.softmax_precision
    local precision = code and common.float_dtype(code, "softmax_precision") or q.dtype
    local scores = b:map(precision == "float64" and E.cast(masked, precision) or masked)
    local weights = b:map(E.cast(softmax.masked_probabilities(b, scores, { 4 }), dtypes[v.dtype].compute))

    local y = b:cast(grouped_product(b, weights, v), q.dtype)
    y = #query.shape == 3 and b:reshape(y:move_axis(2, 3), { batch, queries, heads * v.shape[4] }) or y
    return y, k, v, E.cast(({ scaled, capped, scores, weights })[node.qk_matmul_output_mode + 1], q.dtype)
  end,
})

---@param b Builder
---@param cache View
---@param what string
---@param positions View?
---@param shape Size[] [batch, sequence, pairs]
---@return View [batch, 1, sequence, pairs]
local function angles(b, cache, what, positions, shape)
  common.check_rank(cache, what, positions and 2 or 3, positions and 2 or 3)
  cache = common.check_shape(cache, what, list.with(cache.shape, #cache.shape, shape[3]))
  if positions and list.product(shape) ~= 0 then
    common.check(cache.shape[1] ~= 0, "its %s has no rows", what)
    check_readable(b, list.product(shape), cache.shape[1])
    local rows = E.cast(positions:broadcast(list.slice(shape, 1, 2)):insert_axis(3), "int64")
    cache = b:map(E.element(cache, { E.checked(rows, cache.shape[1]), E.coordinate(shape, 3) }))
  elseif positions then
    cache = b:fill(cache.dtype, shape, 0)
  end
  return cache:broadcast(shape):insert_axis(2)
end

define("RotaryEmbedding", "mixing", {
  inputs = "FTTi",
  attributes = { interleaved = 0, num_heads = 0, rotary_embedding_dim = 0 },
  lower = function(b, node, input, cos_cache, sin_cache, positions)
    local heads, result = node.num_heads ~= 0 and node.num_heads or nil, b:allocate(input.dtype, input.shape)
    local x, y = by_head(input, "input", heads, "num_heads"), by_head(result, "output", heads, "num_heads")
    local size = S.fixed(x.shape[4], "the size of a head")
    local rotated = node.rotary_embedding_dim ~= 0 and node.rotary_embedding_dim or size
    local makes_pairs = rotated >= 0 and rotated <= size and rotated % 2 == 0
    common.check(makes_pairs, "cannot rotate %d of %d elements in pairs", rotated, size)
    local shape = { x.shape[1], x.shape[3], rotated // 2 }
    local cos, sin =
      angles(b, cos_cache, "cos_cache", positions, shape), angles(b, sin_cache, "sin_cache", positions, shape)
    local function half(whole, index)
      return node.interleaved ~= 0 and whole:slice(4, index, shape[3], 2)
        or whole:slice(4, index * shape[3], shape[3])
    end
    return b:commit(result, {
      b.assignment(half(y, 0), cos * half(x, 0) - sin * half(x, 1)),
      b.assignment(half(y, 1), sin * half(x, 0) + cos * half(x, 1)),
      b.assignment(y:slice(4, rotated, size - rotated), x:slice(4, rotated, size - rotated)),
    })
  end,
})
