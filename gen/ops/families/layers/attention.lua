-- Attention and rotary position embeddings.
local E = require("ir.expr")
local S = require("ir.size")
local common = require("ops.common")
local dtypes = require("ir.dtypes")
local heads = require("ops.heads")
local list = require("base.list")
local registry = require("ops.registry")
local softmax = require("ops.softmax")

local define = registry.family("Attention")

local UNBOUNDED = -1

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
  local key = heads.positions(b, shape, 4, 0)
  local count = key_counts and E.cast(key_counts:align(1, 4), key.dtype)
  -- The queries follow the past, or else are the last of the keys that count.
  local query = count and not past and heads.positions(b, shape, 3, -shape[3]) + count
    or heads.positions(b, shape, 3, past or 0)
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
    local q = heads.split(query, "Q", node.q_num_heads, "q_num_heads")
    local k = heads.split(key, "K", node.kv_num_heads, "kv_num_heads")
    local v = heads.split(value, "V", node.kv_num_heads, "kv_num_heads")
    k, v = heads.matched(q, k, v)
    k, v = heads.after_past(b, k, v, past_key, past_value)

    local shape = list.with(q.shape, 4, k.shape[3])
    local scale = node.scale or (1 / math.sqrt(S.fixed(q.shape[4], "without a scale, the size of a head")))
    local scaled = heads.product(b, q, k:move_axis(3, 4)) * scale
    local capped = node.softcap ~= 0 and E.tanh(scaled / node.softcap) * node.softcap or scaled
    key_counts = common.check_shape(key_counts, "nonpad_kv_seqlen", { shape[1] })
    local masked = mask and with_mask(b, node, capped, shape, mask) or capped
    masked = within_reach(b, node, masked, shape, past_key and past_key.shape[3], key_counts)
    local code = node.softmax_precision
    local precision = code and common.float_dtype(code, "softmax_precision") or q.dtype
    local scores = b:map(precision == "float64" and E.cast(masked, precision) or masked)
    local weights = b:map(E.cast(softmax.masked_probabilities(b, scores, { 4 }), dtypes[v.dtype].compute))

    local y = b:cast(heads.product(b, weights, v), q.dtype)
    y = #query.shape == 3 and heads.joined(b, y) or y
    return y, k, v, E.cast(({ scaled, capped, scores, weights })[node.qk_matmul_output_mode + 1], q.dtype)
  end,
})

define("RotaryEmbedding", "mixing", {
  inputs = "FTTi",
  attributes = { interleaved = 0, num_heads = 0, rotary_embedding_dim = 0 },
  lower = heads.rotated,
})
