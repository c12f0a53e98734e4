-- Cuts nodes into bands of their outer axes, and gathers neighbours into one parallel loop over those bands.
local S = require("ir.size")
local compose = require("optimise.fusion.compose")
local graph = require("ir.graph")
local integers = require("base.integers")
local list = require("base.list")
local tensor = require("ir.tensor")
local view = require("ir.view")

local band = {}

---A node whose views all start with the axes of the loop's space.
---@class Banded
---@field original Node
---@field node Node

---How rows make bands. Rows that a run chooses do not divide equally, so the last axis of `shape` then counts
---single rows, and nodes are judged by those. A band has `length` of them, but the last may have fewer.
---@class Bands
---@field shape Size[] the space
---@field length Size?
---@field terms Size? in each of those rows
---@field most_terms integer? in a band, which may be far fewer than the two bounds give

---@param shape Size[] the axes that may be cut
---@param space Size[]
---@return Size[]? the space, then what is left of the shape
local function cut_shape(shape, space)
  local count, product = list.product(space), 1 ---@type Size, Size
  for axis, extent in ipairs(shape) do
    product = product * extent
    local rest = S.quotient(product, count)
    if rest then
      return list.join(space, { rest }, list.slice(shape, axis + 1))
    end
  end
  return count == 1 and list.join(space, { 1 }) or nil
end

---@param node Node a map, a reduce or a matmul
---@param bands Bands
---@return Banded?
function band.cut(node, bands)
  local ordered, space = node, bands.shape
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
    if field == "zero" then
      return source
    end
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
        return source.strides[axis] ~= 0 and not (bands.length and axis == #space)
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
---@param space Size[]
---@return boolean
local function is_in_own_slab(source, space)
  local slab = source.tensor.size // list.product(space)
  local lowest, highest = within(source, #space):reach()
  local steps = view.dense(source.tensor, list.join(space, { slab })).strides
  return source.tensor.role ~= "moving"
    and compose.lie_within(lowest, highest, slab)
    and list.equal(list.slice(source.strides, 1, #space), list.slice(steps, 1, #space))
end

---How two nodes of one loop would depend on each other.
---@param earlier Node
---@param later Node
---@param space Size[]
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
---@param bands Bands
---@param rows Size of a band, along the last axis of their space
---@param wide table<Tensor, true>
---@return table<Tensor, Tensor> one band's room, for each tensor that only the members use
local function private_tensors(members, uses, bands, rows, wide)
  local private, originals = {}, list.field(members, "original")
  for _, member in ipairs(members) do
    local owner = member.node.output.tensor
    if
      owner.role == "temporary"
      and uses.writers[owner].count == 1
      and uses:readers_among(owner, originals)
    then
      local slab = owner.size // list.product(bands.shape)
      local per_term = bands.terms and S.quotient(slab, bands.terms)
      local size = per_term and S.least(rows * slab, S.high(per_term) * bands.most_terms) or rows * slab
      private[owner] = tensor.replacing(owner, "private", wide[owner] and "float32" or owner.dtype, size)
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

-- Loops with equal bands share their symbols, so that their kernels are planned once.
local symbols = {}

---@param name string
---@param low integer
---@param high integer
---@return Size
local function loop_symbol(name, low, high)
  local key = name .. high
  symbols[key] = symbols[key] or S.symbol(name, low, high)
  return symbols[key]
end

---@param bands Bands
---@return Size[] shape of the loop's space
---@return Size rows in one band, along its last axis
---@return Size start the first of them
local function turns_of(bands)
  local shape, length, total = bands.shape, bands.length, bands.shape[#bands.shape]
  if not length then
    return shape, 1, 0
  elseif S.never_exceeds(total, length) then
    return list.with(shape, #shape, 1), total, 0
  end
  local rows = length == 1 and 1 or loop_symbol("band_rows", 1, math.min(S.high(length), S.high(total)))
  local start = loop_symbol("band_start", 0, S.high(total) - 1)
  return list.with(shape, #shape, integers.ceil_div(total, length)), rows, start
end

---@param members Banded[] with no dependence across bands
---@param bands Bands
---@param uses Uses
---@param origin SourceNode?
---@param rule string
---@param wide table<Tensor, true>? narrow tensors between the members to keep in float32
---@return Edit that puts one loop in their place
function band.gather(members, bands, uses, origin, rule, wide)
  local shape, rows, start = turns_of(bands)
  local space, rank, moving, needs_start = { shape = shape }, #shape, {}, false
  local private = private_tensors(members, uses, bands, rows, wide or {})
  local function for_one_band(source)
    local steps, rest = list.slice(source.strides, 1, rank), within(source, rank)
    if bands.length then
      local stride, is_index = steps[rank], source.tensor == tensor.index
      local offset = rest.offset + (is_index and start * stride or 0)
      rest =
        view.new(rest.tensor, list.join({ rows }, rest.shape), list.join({ stride }, rest.strides), offset)
      steps[rank] = (is_index or start == 0) and 0 or stride * bands.length
      needs_start = needs_start or offset ~= source.offset
    end
    local key, owner = source.tensor.id .. list.show(list.map(steps, S.key)), private[source.tensor]
    if not owner and not list.equal(steps, list.repeated(0, rank)) then
      moving[key] = moving[key] or tensor.moving(source.tensor, space, steps)
      owner = moving[key]
    end
    return rest:over(owner or source.tensor)
  end
  local body, edit = {}, {}
  for index, member in ipairs(members) do
    local cut = member.node
    -- The band's rows replace the single one that the cut has left, unless each has its own weights.
    local is_single = bands.length
      and cut.output.shape[rank + 1] == 1
      and not (cut.weights and cut.weights.strides[rank] ~= 0)
    local node = graph.map_views(cut, function(source, field)
      return field == "zero" and source:over(private[source.tensor] or source.tensor)
        or is_single and for_one_band(source):select(field == "weights" and 1 or 2, 0)
        or for_one_band(source)
    end)
    node.shape = node.shape and list.join(node.output.shape, list.slice(cut.shape, #cut.output.shape + 1))
    body[index], edit[member.original] = node, {}
  end
  local loop = band.parallel_loop(body, space, origin, rule)
  if start ~= 0 and (rows ~= 1 or needs_start) then
    loop.total, loop.length = bands.shape[rank], bands.length
    loop.symbol, loop.start = rows ~= 1 and rows or nil, needs_start and start or nil
  end
  edit[members[#members].original] = { loop }
  return edit
end

return band
