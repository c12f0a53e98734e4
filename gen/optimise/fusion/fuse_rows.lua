-- Runs the nodes around a reduction along rows band by band, as one kernel. That is what fuses softmax, the
-- normalisations and attention, whether the model has them as one operator or as many.
local E = require("ir.expr")
local Enhancement = require("source.precision.enhancement")
local Uses = require("optimise.uses")
local band = require("optimise.band")
local graph = require("ir.graph")
local list = require("base.list")

local RULE = { name = "fuse_rows", exact = true }

-- Elements in a band. Alone, rows stay in the first-level cache. Products pack their right side anew for each
-- band, which takes many rows to repay.
local ROW_BAND, PRODUCT_BAND = 1 << 11, 1 << 18
local FEWEST_PRODUCT_ROWS, MOST_PRODUCT_ROWS, MOST_MEMBERS = 24, 256, 16

---@param node Node
---@return boolean
local function reduces_rows(node)
  return node.kind == "reduce"
    and list.find(E.views(node.expr), function(source)
        return source.strides[#node.shape] == 1
      end)
      ~= nil
end

---@param kept integer[]
---@param most_rows integer
---@return integer[] space equal bands of at most that many rows
---@return integer rows
local function space_of(kept, most_rows)
  local space, rows = list.without(kept, { 1 }), 1
  while #space > 0 and rows * space[#space] <= most_rows do
    rows = rows * table.remove(space)
  end
  if #space == 0 then
    return { 1 }, rows
  end
  local length = math.max(1, most_rows // rows)
  while space[#space] % length ~= 0 do
    length = length - 1
  end
  return list.with(space, #space, space[#space] // length), rows * length
end

---@class Growth
---@field anchor Node
---@field limits FusionLimits
---@field space integer[]
---@field most_elements integer that a member may have in all
---@field takes_products boolean
---@field members Banded[]

---@param members Banded[]
---@return Node[]
local function originals(members)
  return list.map(members, function(member)
    return member.original
  end)
end

---@param growth Growth
---@param node Node?
---@param is_before boolean
---@return boolean whether it joined
local function try_join(growth, node, is_before)
  if not node or #growth.members == MOST_MEMBERS then
    return false
  end
  local is_product = node.kind == "matmul"
    and growth.takes_products
    and node.weights.tensor.role ~= "constant"
  local is_kind = is_product or node.kind == "map" or reduces_rows(node)
  local cut = is_kind
    and list.product(node.shape or node.output.shape) <= growth.most_elements
    and growth.limits:allows_band(growth.anchor, originals(growth.members), node)
    and band.cut(node, growth.space)
  if not cut then
    return false
  end
  local is_linked = false
  for _, member in ipairs(growth.members) do
    local earlier, later = is_before and cut or member, is_before and member or cut
    local dependence = band.dependence(earlier.node, later.node, growth.space)
    if dependence == "across bands" then
      return false
    end
    is_linked = is_linked or dependence == "by band"
  end
  if is_linked then
    table.insert(growth.members, is_before and 1 or #growth.members + 1, cut)
  end
  return is_linked
end

---@param done Node[] those before the anchor
---@param nodes Node[]
---@param anchor integer
---@param takes_products boolean
---@param limits FusionLimits
---@return Growth? growth
---@return integer before how many of the members come before the anchor
local function grow(done, nodes, anchor, takes_products, limits)
  local node = nodes[anchor]
  local kept, terms = node.output.shape, list.product(node.shape, #node.output.shape + 1)
  local most_rows = takes_products and math.min(MOST_PRODUCT_ROWS, PRODUCT_BAND // terms, kept[#kept] or 1)
    or ROW_BAND // terms
  local space, rows = space_of(kept, most_rows)
  local cut = band.cut(node, space)
  if not cut or takes_products and rows < math.min(FEWEST_PRODUCT_ROWS, kept[#kept] or 1) then
    return nil, 0
  end
  -- A neighbour far larger than the reduction would get too few tasks, and too much scratch.
  local most_elements = list.product(space) * math.min(8 * rows * math.max(terms, 64), PRODUCT_BAND)
  local growth = {
    anchor = node,
    limits = limits,
    space = space,
    most_elements = most_elements,
    takes_products = takes_products,
    members = { cut },
  }
  local before, after = 0, 0
  while try_join(growth, nodes[anchor + after + 1], false) do
    after = after + 1
  end
  while try_join(growth, done[#done - before], true) do
    before = before + 1
  end
  local has_product = list.find(growth.members, function(member)
    return member.node.kind == "matmul"
  end)
  local is_worthwhile = takes_products
      and has_product
      and (list.product(space) > 1 or rows * terms <= ROW_BAND)
    or not takes_products and #growth.members > 1
  return is_worthwhile and growth or nil, before
end

---Gives the members their enhanced forms, where the group is enhanced. Products are no part of it.
---@param growth Growth
---@param enhancement Enhancement
---@param uses Uses
---@return table<Tensor, true> the tensors between members that need not be rounded
local function enhance(growth, enhancement, uses)
  local wide, limits = {}, growth.limits
  local members = list.filter(growth.members, function(member)
    return member.node.kind ~= "matmul"
  end)
  for _, member in ipairs(enhancement:applies_to(originals(members)) and members or {}) do
    local link = member.original.output.tensor
    local enhanced = member.original.unrounded
      and band.cut(Enhancement.form_of(member.original), growth.space)
    member.node = enhanced and enhanced.node or member.node
    enhancement:record(member.node.skips)
    local readers = list.filter(originals(members), function(reader)
      return enhancement:may_skip(link, reader) and uses.readers[link].nodes[reader]
    end)
    local is_between = #readers > 0 and #readers == uses:reader_count(link)
    if is_between and limits.edges[link] <= limits.settings.recomputation_threshold then
      wide[link], member.node.rules = true, list.join(member.node.rules or {}, { Enhancement.RULE })
      enhancement:record({ { link = link, readers = (graph.provenance(readers)) } })
    end
  end
  return wide
end

---@param nodes Node[]
---@param program Program
---@param uses Uses
---@return Node[]
local function fuse(nodes, program, uses)
  local done, index = {}, 1
  while nodes[index] do
    local node, growth, before = nodes[index], nil, 0
    for _, takes_products in ipairs(reduces_rows(node) and { true, false } or {}) do
      if not growth then
        growth, before = grow(done, nodes, index, takes_products, program.fusion)
      end
    end
    if growth then
      for _ = 1, before do
        done[#done] = nil
      end
      local wide = enhance(growth, program.enhancement, uses)
      local loop = band.loop(growth.members, growth.space, uses, wide)
      loop.origin, loop.rules = node.origin, list.join(loop.rules, { RULE.name })
      node, index = loop, index + #growth.members - before - 1
    end
    done[#done + 1], index = node, index + 1
  end
  return done
end

---@param program Program
return function(program)
  program.rules[RULE.name] = RULE --[[@as Rule]]
  local uses = Uses.of(program)
  program.nodes = graph.rebuild_blocks(program.nodes, function(nodes)
    return fuse(nodes, program, uses)
  end)
end
