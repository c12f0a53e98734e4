-- What the forms of attention share: their heads, their past keys and their rotary embeddings.
local Builder = require("ir.builder")
local E = require("ir.expr")
local S = require("ir.size")
local check_readable = require("ops.positions").check_readable
local common = require("ops.common")
local dtypes = require("ir.dtypes")
local list = require("base.list")

local heads = {}

---@param x View [batch, heads, sequence, size] or [batch, sequence, heads x size]
---@param what string
---@param count integer?
---@param attribute string where `count` is from
---@return View [batch, heads, sequence, size]
function heads.split(x, what, count, attribute)
  common.check_rank(x, what, 3, 4)
  if #x.shape == 4 then
    local fitted = Builder.fitted(x, list.with(x.shape, 2, count or x.shape[2]))
    common.check(fitted, "%s is %s but its %s has %d heads", attribute, count, what, x.shape[2])
    return fitted --[[@as View]]
  end
  common.check(count, "its %s has rank 3, which needs the attribute %s", what, attribute)
  local divides = count > 0 and S.fixed(x.shape[3], "the width of its " .. what) % count == 0
  common.check(divides, "its %s of width %d does not make %d heads", what, x.shape[3], count)
  return x:split_axis(3, { count, x.shape[3] // count }):move_axis(3, 2)
end

---A product for each head, in which neighbouring heads of `left` share one of `right`.
---@param b Builder
---@param left View [batch, heads, rows, depth]
---@param right View [batch, shared heads, depth, columns]
---@return View [batch, heads, rows, columns]
function heads.product(b, left, right)
  local count, shared = left.shape[2], right.shape[2]
  if count == shared then
    return b:matmul(left, right)
  end
  local product = b:matmul(left:split_axis(2, { shared, count // shared }), right:insert_axis(3))
  return b:reshape(product, list.with(left.shape, 4, right.shape[4]))
end

---@param b Builder
---@param x View [batch, heads, sequence, size]
---@return View [batch, sequence, heads x size]
function heads.joined(b, x)
  return b:reshape(x:move_axis(2, 3), { x.shape[1], x.shape[3], x.shape[2] * x.shape[4] })
end

---@param q View
---@param k View
---@param v View
---@return View k, View v checked against q and each other
function heads.matched(q, k, v)
  local count, shared = q.shape[2], k.shape[2]
  local divides = S.fixed(shared, "the number of heads") > 0
    and S.fixed(count, "the number of heads") % shared == 0
  common.check(divides, "%d heads of Q cannot share %d heads of K", count, shared)
  k = common.check_shape(k, "K, split into heads,", { q.shape[1], shared, k.shape[3], q.shape[4] })
  return k, common.check_shape(v, "V, split into heads,", list.with(k.shape, 4, v.shape[4]))
end

---@param b Builder
---@param k View
---@param v View
---@param past_key View?
---@param past_value View?
---@return View k, View v
function heads.after_past(b, k, v, past_key, past_value)
  common.check(not past_key == not past_value, "it needs both past_key and past_value, or neither")
  if not past_key then
    return k, v
  end
  common.check_rank(past_key, "past_key", 4, 4)
  past_key = common.check_shape(past_key, "past_key", list.with(k.shape, 3, past_key.shape[3]))
  past_value = common.check_shape(past_value, "past_value", list.with(past_key.shape, 4, v.shape[4]))
  return b:concat({ past_key, k }, 3), b:concat({ past_value, v }, 3)
end

---@param b Builder
---@param shape Size[] [batch, heads, queries, keys]
---@param axis integer
---@param first Size
---@return View the positions along that axis, as floats
function heads.positions(b, shape, axis, first)
  -- Float32 counts exactly this far, and has a vector form.
  local dtype = S.high(shape[3] + shape[4]) < 1 << 24 and "float32" or "float64"
  return b:map(E.cast(E.coordinate(shape, axis) + first, dtype))
end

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

---ONNX's RotaryEmbedding.
---@param b Builder
---@param node Call|{ interleaved: integer, num_heads: integer, rotary_embedding_dim: integer }
---@param input View
---@param cos_cache View
---@param sin_cache View
---@param positions View?
---@return View
function heads.rotated(b, node, input, cos_cache, sin_cache, positions)
  local count, result = node.num_heads ~= 0 and node.num_heads or nil, b:allocate(input.dtype, input.shape)
  local x, y =
    heads.split(input, "input", count, "num_heads"), heads.split(result, "output", count, "num_heads")
  local size = S.fixed(x.shape[4], "the size of a head")
  local rotated = node.rotary_embedding_dim ~= 0 and node.rotary_embedding_dim or size
  local makes_pairs = rotated >= 0 and rotated <= size and rotated % 2 == 0
  common.check(makes_pairs, "cannot rotate %d of %d elements in pairs", rotated, size)
  local shape = { x.shape[1], x.shape[3], rotated // 2 }
  local cos, sin =
    angles(b, cos_cache, "cos_cache", positions, shape), angles(b, sin_cache, "sin_cache", positions, shape)
  local rest = b.assignment(y:slice(4, rotated, size - rotated), x:slice(4, rotated, size - rotated))
  if node.interleaved == 0 and rotated > 0 then -- one map, which can then store into a cache
    local function halves(whole)
      return whole:slice(4, 0, rotated):split_axis(4, { 2, shape[3] })
    end
    local key = "signs of halves in " .. dtypes[x.dtype].compute
    local signs = b.facts[key] or b:constant(dtypes[x.dtype].compute, { 2, 1 }, { -1, 1 })
    b.facts[key] = signs
    local turned = cos:insert_axis(4) * halves(x) + sin:insert_axis(4) * halves(x):reverse(4) * signs
    return b:commit(result, { b.assignment(halves(y), turned), rest })
  end
  local function half(whole, index)
    return whole:slice(4, index, shape[3], 2)
  end
  return b:commit(result, {
    b.assignment(half(y, 0), cos * half(x, 0) - sin * half(x, 1)),
    b.assignment(half(y, 1), sin * half(x, 0) + cos * half(x, 1)),
    rest,
  })
end

return heads
