-- ONNX Runtime's forms of attention and of rotary embeddings, with the meaning of its CPU kernels.
local E = require("ir.expr")
local S = require("ir.size")
local common = require("ops.common")
local cuts = require("ops.cuts")
local dtypes = require("ir.dtypes")
local heads = require("ops.heads")
local list = require("base.list")
local refuse = require("ops.fused").refuse
local registry = require("ops.registry")
local softmax = require("ops.softmax")

local define = registry.family("ONNX Runtime's attention", "com.microsoft")

---@param b Builder
---@param scale number? 0 stands for the default too
---@param q View
---@param k View
---@return Expr [batch, heads, queries, keys]
local function scaled_scores(b, scale, q, k)
  scale = scale ~= 0 and scale or 1 / math.sqrt(S.fixed(q.shape[4], "the size of a head"))
  return heads.product(b, q, k:move_axis(3, 4)) * scale
end

---@param b Builder
---@param weights Operand [batch, heads, queries, keys]
---@param v View
---@return View [batch, queries, heads x size]
local function attended(b, weights, v)
  return heads.joined(b, heads.product(b, b:map(weights), v))
end

---@param b Builder
---@param mask View flags for each key, or for each query and key; or each sample's end, and then its start
---@param shape Size[] [batch, heads, queries, keys]
---@return Expr whether a key counts
local function unmasked(b, mask, shape)
  local batch, _, queries, keys = table.unpack(shape)
  common.check_rank(mask, "mask", 1, 3)
  if #mask.shape > 1 then
    local flags = #mask.shape == 2 and common.check_shape(mask, "mask", { batch, keys }):insert_axis(2)
      or common.check_shape(mask, "mask", { batch, queries, keys })
    return E.lt(0, flags:insert_axis(2))
  end
  local has_starts = S.equal(mask.shape[1], 2 * batch) == true
  mask = common.check_shape(mask, "mask", { has_starts and 2 * batch or batch })
  local key = heads.positions(b, shape, 4, 0)
  local function limit(first)
    return E.cast(mask:slice(1, first, batch):align(1, 4), key.dtype)
  end
  return has_starts and E.band(E.le(limit(batch), key), E.lt(key, limit(0))) or E.lt(key, limit(0))
end

define("MultiHeadAttention", "attention", {
  inputs = "Fttfifffii",
  attributes = {
    mask_filter_value = -10000.0,
    num_heads = registry.required("int"),
    scale = registry.optional("float"),
    unidirectional = registry.choice(0, 1),
  },
  note = "Packed inputs, `past_sequence_length`, `cache_indirection` and the output `qk` are refused.",
  lower = function(b, node, query, key, value, bias, mask, score_bias, past_key, past_value, ...)
    local past_length, indirection = ...
    refuse(not (key and value), "packed query or key")
    refuse(past_length, "input past_sequence_length")
    refuse(indirection, "input cache_indirection")
    refuse(node.wants(4), "output qk")
    common.check_rank(query, "query", 3, 3)
    local first = 0 ---@type Size
    local function split(x, what)
      -- Keys and values that are split into heads have had their bias.
      if bias and #x.shape == 3 then
        common.check_rank(bias, "bias", 1, 1)
        common.check(S.at_most(first + x.shape[3], bias.shape[1]), "its bias is too short for its %s", what)
        x, first = b:map(x + bias:slice(1, first, x.shape[3])), first + x.shape[3]
      end
      return heads.split(x, what, node.num_heads, "num_heads")
    end
    local q = split(query, "query")
    local new_keys, new_values = heads.matched(q, split(key, "key"), split(value, "value"))
    local k, v = heads.after_past(b, new_keys, new_values, past_key, past_value)
    local shape, queries = list.with(q.shape, 4, k.shape[3]), q.shape[3]
    local scores = scaled_scores(b, node.scale, q, k)
    scores = score_bias and scores + b:cast(score_bias, scores.dtype):broadcast(shape) or scores
    if mask and not (#mask.shape == 2 and mask.shape[2] == 1) then -- one flag for all keys is a placeholder
      scores = scores
        + b:map(E.where(unmasked(b, mask, shape), E.const(scores.dtype, 0), node.mask_filter_value))
    end
    if node.unidirectional ~= 0 then
      local last = heads.positions(b, shape, 3, shape[4] - new_keys.shape[3])
      if new_keys.shape[3] ~= queries then -- the last query sees every key
        last = b:map(E.where(E.lt(heads.positions(b, shape, 3, 1 - queries), 0), last, math.huge))
      end
      scores = E.where(E.le(heads.positions(b, shape, 4, 0), last), scores, dtypes[scores.dtype].lowest)
    end
    return attended(b, softmax.probabilities(b, b:map(scores), { 4 }), v), k, v
  end,
})

---@param b Builder
---@param ids View [batch, sequence], or the first position of all samples
---@param length Size
---@return View that broadcasts to [batch, sequence]
local function each_position(b, ids, length)
  if #ids.shape == 2 then
    return common.check_shape(ids, "position_ids", { ids.shape[1], length })
  end
  return b:map(E.cast(common.scalar(ids, "position_ids"), "int64") + E.coordinate({ 1, length }, 2))
end

---@param cache View
---@return integer how many elements of a head it rotates
local function rotated_by(cache)
  common.check_rank(cache, "cos_cache", 2, 2)
  local pairs_count = S.fixed(cache.shape[2], "the width of its cos_cache")
  common.check(pairs_count > 0, "its cos_cache is empty")
  return 2 * pairs_count
end

define("RotaryEmbedding", "mixing", {
  inputs = "FIFT",
  attributes = {
    interleaved = registry.choice(0, 1),
    is_packed_batching = registry.choice(0),
    num_heads = 0,
    rotary_embedding_dim = 0,
    scale = { type = "float", choices = { 1.0 } },
  },
  lower = function(b, node, x, ids, cos, sin)
    common.check_rank(x, "input", 3, 4)
    local count = node.num_heads
    if count == 0 and #x.shape == 3 then
      count = S.fixed(x.shape[3], "the width of its input") // rotated_by(cos)
    end
    local form =
      { interleaved = node.interleaved, num_heads = count, rotary_embedding_dim = node.rotary_embedding_dim }
    return heads.rotated(b, form, x, cos, sin, each_position(b, ids, x.shape[#x.shape - 1]))
  end,
})

---@param node Call
---@param query View with the keys and the values behind it, if they are absent
---@param key View?
---@param value View?
---@return View q, View k, View v each [batch, heads, sequence, size]; the last two may have no rows
local function grouped_heads(node, query, key, value)
  local own, shared = node.num_heads, node.kv_num_heads
  common.check(own > 0 and shared > 0, "it has %d heads and %d for keys", own, shared)
  common.check(not key == not value, "it needs both key and value, or neither")
  common.check_rank(query, "query", 3, 3)
  local q = heads.split(query, "query", key and own or own + 2 * shared, "num_heads")
  local k = key and heads.split(key, "key", shared, "kv_num_heads") or q:slice(2, own, shared)
  local v = value and heads.split(value, "value", shared, "kv_num_heads") or q:slice(2, own + shared, shared)
  q = q:slice(2, 0, own)
  local shape = { q.shape[1], shared, k.shape[3] == 0 and 0 or q.shape[3], q.shape[4] }
  return q, heads.matched(q, common.check_shape(k, "key, split into heads,", shape), v)
end

---Each sample's new entries go straight behind those of its past that count, and zeros fill the rest.
---@param b Builder
---@param stored Size past + new
---@param new Size
---@param kept View [batch], how many of the past's entries count
---@param room Size the result's length
---@return fun(joined: View): View takes [batch, heads, stored, size] to the cache
local function cache_maker(b, stored, new, kept, room)
  local place, count = E.coordinate({ 1, 1, room, 1 }, 3), kept:align(1, 4)
  local from = b:map(E.where(E.lt(place, count), place, place - count + (stored - new)))
  local is_stored = b:map(E.lt(from, stored))
  return function(joined)
    local shape = list.with(joined.shape, 3, room)
    local places = list.map(shape, function(_, axis)
      return axis == 3 and E.clamp(from:broadcast(shape), 0, stored - 1) or E.coordinate(shape, axis)
    end)
    return b:map(E.where(is_stored, E.element(joined, places), 0), { shape = shape })
  end
end

---Without padding, the new entries are in their places already, so only a run with some moves any.
---@param b Builder
---@param caches View[] each the past and then the new entries, in a new tensor
---@param new Size
---@param counts KeyCounts
local function drop_padding(b, caches, new, counts)
  local cache_of = cache_maker(b, caches[1].shape[3], new, counts.kept, caches[1].shape[3])
  local body = b:block(function()
    for _, joined in ipairs(caches) do
      b:assign(joined, cache_of(b:copy(joined)))
      joined.tensor.is_variable, joined.tensor.drops_padding = true, true
    end
  end)
  b:branch(counts.is_padded, body, {})
end

---@class KeyCounts
---@field lengths View [batch], how many keys count, with the new ones
---@field kept View [batch], how many of the past's do
---@field is_first Expr a first prompt has no past, and is padded at its end
---@field is_padded View whether some of the past's do not count
---@field positions View [batch, new]

---Every layer of a decoder asks for the same.
---@param b Builder
---@param last_keys View [batch]
---@param past Size
---@param new Size
---@param total Size
---@return KeyCounts
local function key_counts(b, last_keys, past, new, total)
  local key = table.concat({ "key counts", last_keys:key(), S.key(past), S.key(new), S.key(total) }, " ")
  if not b.facts[key] or last_keys:root().is_variable then
    local lengths = b:map(E.cast(last_keys, "int64") + 1)
    local kept, is_first = b:map(E.max(lengths - new, 0)), E.eq(E.of(total, "int64"), new)
    local are_valid = E.band(E.le(E.where(is_first, 1, new), lengths), E.le(lengths, total))
    b:check(b:reduce("min", are_valid, { 1 }), "INDEX_OUT_OF_RANGE")
    b.facts[key] = {
      lengths = lengths,
      kept = kept,
      is_first = is_first,
      is_padded = b:reduce("max", E.lt(kept, past), { 1 }),
      positions = b:map(kept:align(1, 2) + E.coordinate({ 1, new }, 2)),
    }
  end
  return b.facts[key]
end

---@param b Builder
---@param scores View
---@param sink Value the score of a further key, which has no value
---@return Expr
local function probabilities_beside(b, scores, sink)
  local largest = b:map(E.max(b:reduce("max", scores, { 4 }), sink))
  local powers = b:map(E.exp(scores - largest))
  return powers / b:map(b:reduce("add", powers, { 4 }) + E.exp(sink - largest))
end

local UNIMPLEMENTED = { "k_scale", "v_scale", "q_norm_weight", "k_norm_weight", "query_seqlens" }

define("GroupQueryAttention", "attention", {
  inputs = "FttffIIffiffaaaaa",
  attributes = {
    causal = registry.choice(1, 0),
    do_rotary = registry.choice(0, 1),
    k_quant_type = registry.choice("NONE"),
    kv_num_heads = registry.required("int"),
    local_window_size = -1,
    num_heads = registry.required("int"),
    qk_norm_epsilon = 1e-6,
    qk_output = registry.choice(0),
    rotary_interleaved = registry.choice(0, 1),
    scale = registry.optional("float"),
    sliding_window_cache = registry.choice(0),
    smooth_softmax = -1,
    softcap = 0.0,
    v_quant_type = registry.choice("NONE"),
  },
  note = "The inputs after `head_sink`, and the output `output_qk`, are refused.",
  lower = function(b, node, query, key, value, past_key, past_value, last_keys, total_length, ...)
    local cos, sin, ids, score_bias, sink = ...
    for index, name in ipairs(UNIMPLEMENTED) do
      refuse(({ ... })[5 + index], "input " .. name)
    end
    refuse(node.wants(4), "output output_qk")
    local q, k, v = grouped_heads(node, query, key, value)
    local batch, count, new = table.unpack(q.shape)
    local past = past_key and past_key.shape[3] or 0
    local total =
      common.sizes(b, common.scalar(total_length, "total_sequence_length"), "total_sequence_length")[1]
    local is_shared = k.shape[3] == 0 -- its past is another layer's cache, which has the new keys already
    local added = is_shared and 0 or new
    local fits = S.all(S.at_most(new, total), S.at_most(total, past + added))
    common.check(
      fits,
      "its total_sequence_length is %d, for %d new keys and %d past ones",
      total,
      added,
      past
    )
    common.check(node.causal == 1 or node.local_window_size < 0, "its local_window_size needs causal")
    local room = cuts.bounded(b, S.most(total, past), past + added)

    local counts = key_counts(b, b:reshape(last_keys, { batch }), past, new, total)
    local lengths, kept, is_first = counts.lengths, counts.kept, counts.is_first
    if node.do_rotary ~= 0 then
      common.check(cos and sin, "do_rotary needs cos_cache and sin_cache")
      local form =
        { interleaved = node.rotary_interleaved, num_heads = 0, rotary_embedding_dim = rotated_by(cos) }
      if ids and #ids.shape == 2 then -- a first prompt counts on from the first of them
        local start = ids:slice(1, 0, S.least(ids.shape[1], 1)):slice(2, 0, S.least(ids.shape[2], 1))
        local counted = E.cast(start, "int64") + E.coordinate({ 1, new }, 2)
        ids = b:map(E.where(is_first, counted, E.cast(each_position(b, ids, new), "int64")))
      end
      ids = ids and each_position(b, ids, new) or counts.positions
      q = heads.rotated(b, form, q, cos, sin, ids)
      k = is_shared and k or heads.rotated(b, form, k, cos, sin, ids)
    end
    k, v = heads.after_past(b, k, v, past_key, past_value)
    if is_shared then
      local cache_of = cache_maker(b, past, 0, lengths, room)
      k, v = cache_of(k), cache_of(v)
    elseif
      past_key
      and room == past + new
      and k.tensor.role == "temporary"
      and v.tensor.role == "temporary"
    then
      drop_padding(b, { k, v }, new, counts)
    else
      local cache_of = cache_maker(b, k.shape[3], new, kept, room)
      k, v = cache_of(k), cache_of(v)
    end

    local shape, scores = { batch, count, new, room }, scaled_scores(b, node.scale, q, k)
    scores = node.softcap > 0 and E.tanh(scores / node.softcap) * node.softcap or scores
    if score_bias then
      common.check_rank(score_bias, "attention_bias", 4, 4)
      local width = score_bias.shape[4]
      common.check(S.at_most(total, width), "its attention_bias has %d columns for %d keys", width, total)
      local missing = S.most(room - width, 0)
      scores = scores + b:pad(score_bias, { 0, 0, 0, 0 }, { 0, 0, 0, missing }, 0):broadcast(shape)
    end
    local place = heads.positions(b, shape, 4, 0)
    local own = heads.positions(b, shape, 3, 0) + E.cast(kept:align(1, 4), place.dtype)
    local newest = E.cast(lengths:align(1, 4) - 1, place.dtype)
    local last = b:map(node.causal == 1 and E.min(own, newest) or newest)
    scores = E.where(E.le(place, last), scores, -math.huge)
    if node.local_window_size >= 0 then
      scores = E.where(E.lt(b:map(own - node.local_window_size), place), scores, -math.huge)
    end
    sink = sink and common.check_shape(sink, "head_sink", { count }):align(2, 4)
      or node.smooth_softmax == 1 and 0
    local weights = sink and probabilities_beside(b, b:map(scores), sink)
      or softmax.masked_probabilities(b, b:map(scores), { 4 })
    return attended(b, weights, v), k, v
  end,
})
