-- Cuts nodes into bands of their outer axes, and gathers neighbours into one parallel loop over those bands.
local graph = require("ir.graph")
local list = require("base.list")
local tensor = require("ir.tensor")
local view = require("ir.view")

local band = {}

---A node whose views all start with the axes of the loop's space.
---@class Banded
---@field original Node
---@field node Node

---@param shape integer[] the axes that may be cut
---@param space integer[]
---@return integer[]? the space, then what is left of the shape
local function cut_shape(shape, space)
  local count, product = list.product(space), 1
  for axis, extent in ipairs(shape) do
    product = product * extent
    if product % count == 0 then
      return list.join(space, { product // count }, list.slice(shape, axis + 1))
    end
  end
  return count == 1 and list.join(space, { 1 }) or nil
end

---@param node Node a map, a reduce or a matmul
---@param space integer[]
---@return Banded?
function band.cut(node, space)
  local ordered = node
  if node.kind == "map" then
    local order = node.output:memory_order()
    ordered = graph.map_views(node, function(source)
      return source:permute(order)
    end)
  end
  local rank = #ordered.output.shape - (node.kind == "matmul" and 1 or 0)
  local shape, fits = cut_shape(list.slice(ordered.output.shape, 1, rank), space), true
  if not shape then
    return nil
  end
  local cut = graph.map_views(ordered, function(source, field)
    -- The weights of a product have no axis for its rows, and must not come to need one.
    local full = field == "weights" and source:insert_axis(rank, ordered.output.shape[rank]) or source
    local reshaped = full:try_reshape(list.join(shape, list.slice(full.shape, rank + 1)))
    if not reshaped or field == "weights" and reshaped.strides[#shape] ~= 0 then
      fits = false
      return source
    end
    return field == "weights" and reshaped:select(#shape, 0) or reshaped
  end)
  cut.shape = node.shape and list.join(shape, list.slice(node.shape, rank + 1))
  local counts_bands = list.find(graph.reads(cut), function(source)
    return source.tensor == tensor.index
      and list.find(space, function(_, axis)
        return source.strides[axis] ~= 0
      end)
  end)
  return fits and not counts_bands and { original = node, node = cut } or nil
end

---@param source View
---@param rank integer of the space
---@return View what one band sees, for the first band
local function within(source, rank)
  return source:permute(list.range(rank + 1, #source.shape))
end

---Whether band i of the view stays inside the i-th equal part of its tensor.
---@param source View
---@param space integer[]
---@return boolean
local function is_in_own_slab(source, space)
  local slab = source.tensor.size // list.product(space)
  local lowest, highest = within(source, #space):reach()
  local steps = view.dense(source.tensor, list.join(space, { slab })).strides
  return source.tensor.role ~= "moving"
    and lowest >= 0
    and highest < slab
    and list.equal(list.slice(source.strides, 1, #space), list.slice(steps, 1, #space))
end

---How two nodes of one loop would depend on each other.
---@param earlier Node
---@param later Node
---@param space integer[]
---@return "none"|"by band"|"across bands"
function band.dependence(earlier, later, space)
  local first, second = earlier.output:root(), later.output:root()
  local overwrites = first == second or graph.reads_of(earlier, second)[1]
  local reads = graph.reads_of(later, first)
  if overwrites or graph.gathers_from(later, first) then
    return "across bands"
  elseif not reads[1] then
    return "none"
  end
  local is_local = earlier.output:covers_tensor()
    and list.all(list.extend(reads, { earlier.output }), function(source)
      return is_in_own_slab(source, space)
    end)
  return is_local and "by band" or "across bands"
end

---@param members Banded[]
---@param uses Uses
---@param count integer of bands
---@param wide table<Tensor, true>
---@return table<Tensor, Tensor> one band's room, for each tensor that only the members use
local function private_tensors(members, uses, count, wide)
  local private, originals = {}, list.field(members, "original")
  for _, member in ipairs(members) do
    local owner = member.node.output.tensor
    if
      owner.role == "temporary"
      and uses.writers[owner].count == 1
      and uses:readers_among(owner, originals)
    then
      private[owner] =
        tensor.replacing(owner, "private", wide[owner] and "float32" or owner.dtype, owner.size // count)
    end
  end
  return private
end

---@param body Node[]
---@param space LoopSpace
---@param origin SourceNode?
---@param rule string
---@return Node
function band.parallel_loop(body, space, origin, rule)
  local loop = { kind = "loop", parallel = true, space = space, body = body, origin = origin }
  loop.sources, loop.rules = graph.provenance(body)
  table.insert(loop.rules, rule)
  return loop
end

---@param members Banded[] with no dependence across bands
---@param shape integer[] the space
---@param uses Uses
---@param origin SourceNode?
---@param rule string
---@param wide table<Tensor, true>? narrow tensors between the members to keep in float32
---@return Edit that puts one loop in their place
function band.gather(members, shape, uses, origin, rule, wide)
  local space, rank, moving = { shape = shape }, #shape, {}
  local private = private_tensors(members, uses, list.product(shape), wide or {})
  local function for_one_band(source)
    local steps, rest = list.slice(source.strides, 1, rank), within(source, rank)
    local key, owner = source.tensor.id .. list.show(steps), private[source.tensor]
    if not owner and not list.equal(steps, list.repeated(0, rank)) then
      moving[key] = moving[key] or tensor.moving(source.tensor, space, steps)
      owner = moving[key]
    end
    return rest:over(owner or source.tensor)
  end
  local body, edit = {}, {}
  for index, member in ipairs(members) do
    local node = graph.map_views(member.node, for_one_band)
    node.shape = node.shape and list.slice(node.shape, rank + 1)
    body[index], edit[member.original] = node, {}
  end
  edit[members[#members].original] = { band.parallel_loop(body, space, origin, rule) }
  return edit
end

return band
