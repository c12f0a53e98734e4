-- Fusion by sharing a loop: neighbours become one kernel, with the tensors between them in scratch.
local E = require("ir.expr")
local Enhancement = require("optimise.fusion.enhancement")
local S = require("ir.size")
local band = require("optimise.fusion.band")
local graph = require("ir.graph")
local knobs = require("options.knobs")
local list = require("base.list")
local rewrite = require("optimise.rewrite")
local view = require("ir.view")

local share = {}

-- Elements in a band. Alone, rows stay in the first-level cache. Products pack their right side anew for each
-- band, which takes many rows to repay.
local ROW_BAND, PRODUCT_BAND = 1 << 11, 1 << 18
local FEWEST_PRODUCT_ROWS, MOST_PRODUCT_ROWS, MOST_MEMBERS = 24, 256, 16
-- Fewer matrices than this are each cut in two at least, to give threads even shares.
local FEWEST_MATRICES = 4
-- Above these an excitation's layers deserve threads, and the tensors between them too large for scratch.
local MOST_MACS, MOST_ELEMENTS = 1 << 22, 1 << 16
-- Layers in halves take several nodes each.
local MOST_EXCITATION_MEMBERS = 24

---@param node Node
---@return boolean
local function reduces_rows(node)
  local function runs_along_row(source)
    return source.strides[#node.shape] == 1
  end
  return node.kind == "reduce" and list.find(E.views(node.expr), runs_along_row) ~= nil
end

---No bound decides which axis is cut, since the members of a loop may leave out roundings.
---@param kept Size[]
---@param terms Size
---@param most_rows Size
---@return Bands of at most that many rows
---@return integer rows at each point of their space
local function bands_of(kept, terms, most_rows)
  local space, rows = list.without(kept, { 1 }), 1
  while #space > 0 and S.are_fixed({ terms, space[#space] }) and rows * space[#space] <= most_rows do
    rows = rows * table.remove(space)
  end
  local length = S.most(1, most_rows // rows) --[[@as integer]]
  if #space == 0 then
    return { shape = { 1 } }, rows
  elseif not S.are_fixed({ terms, space[#space] }) then
    return { shape = space, length = length, terms = terms * rows }, rows
  end
  while space[#space] % length ~= 0 do
    length = length - 1
  end
  return { shape = list.with(space, #space, space[#space] // length) }, rows * length
end

---@param kept Size[]
---@param terms Size
---@return Size the most rows in a band with products
local function product_rows(kept, terms)
  local rows, total = S.least(MOST_PRODUCT_ROWS, PRODUCT_BAND // terms), kept[#kept] or 1
  if total == 1 or S.are_fixed({ terms, total }) then
    return total == 1 and 1 or S.least(rows, total)
  end
  local is_alone = S.less(list.product(kept, 1, #kept - 1), FEWEST_MATRICES)
  return S.most(FEWEST_PRODUCT_ROWS, S.choose(is_alone, S.least(rows, (total + 1) // 2), rows))
end

---@class Growth
---@field anchor Node
---@field limits FusionLimits
---@field bands Bands
---@field rows integer at each point of their space
---@field terms Size in each
---@field takes_products boolean
---@field members Banded[]

---A neighbour far larger than the reduction would get too few tasks, and too much scratch.
---@param node Node
---@param growth Growth
---@return boolean
local function is_in_scale(node, growth)
  local elements = S.quotient(list.product(node.shape or node.output.shape), list.product(growth.bands.shape))
  local terms, most = growth.terms, 8 * growth.rows
  if type(elements) == "table" then
    elements = S.quotient(elements, terms)
  else
    most = math.min(most * math.max(type(terms) == "number" and terms or 0, 64), PRODUCT_BAND)
  end
  return type(elements) == "number" and elements <= most
end

---@param growth Growth
---@param uses Uses
---@param is_before boolean
---@return boolean whether the neighbour on that side joined
local function try_join(growth, uses, is_before)
  local node =
    uses:working_neighbour(growth.members[is_before and 1 or #growth.members].original, is_before and -1 or 1)
  if not node or #growth.members == MOST_MEMBERS then
    return false
  end
  local is_product = node.kind == "matmul"
    and growth.takes_products
    and node.weights.tensor.role ~= "constant"
  local is_kind = is_product or node.kind == "map" or reduces_rows(node)
  local cut = is_kind
    and is_in_scale(node, growth)
    and growth.limits:allows_band(growth.anchor, list.field(growth.members, "original"), node)
    and band.cut(node, growth.bands)
  if not cut then
    return false
  end
  local is_linked = false
  for _, member in ipairs(growth.members) do
    local earlier, later = is_before and cut or member, is_before and member or cut
    local dependence = band.dependence(earlier.node, later.node, growth.bands.shape)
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

---@param node Node a reduction along rows
---@param uses Uses
---@param takes_products boolean
---@param limits FusionLimits
---@return Growth?
local function grow(node, uses, takes_products, limits)
  local kept, terms = node.output.shape, graph.terms(node)
  local bands, rows = bands_of(kept, terms, takes_products and product_rows(kept, terms) or ROW_BAND // terms)
  local cut = band.cut(node, bands)
  local is_short = takes_products
    and not bands.length
    and rows < S.least(FEWEST_PRODUCT_ROWS, kept[#kept] or 1)
  if not cut or is_short then
    return nil
  end
  bands.most_terms = takes_products and math.max(PRODUCT_BAND, FEWEST_PRODUCT_ROWS * S.high(terms))
    or math.max(ROW_BAND, S.high(terms))
  local growth = {
    anchor = node,
    limits = limits,
    bands = bands,
    rows = rows,
    terms = terms,
    takes_products = takes_products,
    members = { cut },
  }
  repeat
  until not try_join(growth, uses, false)
  repeat
  until not try_join(growth, uses, true)
  if not takes_products then
    return #growth.members > 1 and growth or nil
  end
  local has_product = list.find_by(list.field(growth.members, "node"), "kind", "matmul")
  local is_small = not S.is_symbolic(terms) and rows * terms <= ROW_BAND
  return has_product and (list.product(bands.shape) ~= 1 or is_small) and growth or nil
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
  local originals = list.field(members, "original")
  -- With a higher bound, such rows would be summed in two rounds and share no loop.
  local is_enhanced = not S.is_symbolic(growth.terms) and enhancement:applies_to(originals)
  for _, member in ipairs(is_enhanced and members or {}) do
    local link = member.original.output.tensor
    local form = enhancement:form_of(member.original)
    local enhanced = form and band.cut(form, growth.bands)
    if form and enhanced then
      member.node = enhanced.node
      enhancement:settle(form)
    end
    local skipping = list.filter(originals, function(reader)
      return enhancement:may_skip(link, reader)
    end)
    local readers = uses:readers_among(link, skipping)
    if readers and limits.edges[link] <= limits.settings.recomputation_threshold then
      wide[link], member.node.rules = true, list.join(member.node.rules or {}, { Enhancement.RULE })
      enhancement:record({ link = link, readers = (graph.provenance(readers)) })
    end
  end
  return wide
end

---The nodes around a reduction along rows. That is what fuses softmax, the normalisations and attention,
---whether the model has them as one operator or as many.
---@param node Node
---@param uses Uses
---@param entry Entry
---@return Edit?
local function around_rows(node, uses, entry)
  local growth = reduces_rows(node)
    and (grow(node, uses, true, entry.fusion) or grow(node, uses, false, entry.fusion))
  if not growth then
    return nil
  end
  local wide = enhance(growth, entry.enhancement, uses)
  return band.gather(growth.members, growth.bands, uses, node.origin, "fuse_rows", wide)
end

share.rows =
  rewrite.pass({ name = "fuse_rows", exact = true, kinds = { "reduce" }, forwards = true }, around_rows)

---@param node Node
---@return boolean whether it pools each channel of a map to one value
local function squeezes(node)
  return node.kind == "reduce"
    or node.kind == "window"
      and not node.weights
      and list.product(node.output.shape, 2, #node.output.shape - 1) == 1
end

---@param node Node
---@return boolean
local function may_join(node)
  if not list.index_of({ "map", "matmul", "conv" }, node.kind) or node.obstacle then
    return false
  end
  local shape, count = node.output.shape, node.output:count()
  if node.kind == "conv" and list.product(shape, 2, #shape - 2) ~= 1 then
    return false
  end
  local depth = node.weights and node.weights.shape[#node.weights.shape - 1] or 1
  return S.high(count) <= MOST_ELEMENTS and S.high(count * depth) <= MOST_MACS
end

---@param node Node
---@param uses Uses
---@return boolean whether a reader spreads its result over a larger map
local function writes_gate(node, uses)
  local subject = node.output:root()
  return not uses:all_readers(subject, function(reader)
    return not list.find(graph.reads_of(reader, subject), view.class.is_broadcast)
  end)
end

---The two layers of a squeeze-excitation block, with whatever lies between them. They see one pixel of each
---image, which is too little work to share between threads.
---@param squeeze Node
---@param uses Uses
---@param entry Entry
---@return Edit?
local function excitation(squeeze, uses, entry)
  local owner, node =
    uses.owner[uses.block[squeeze]], squeezes(squeeze) and uses:working_neighbour(squeeze, 1)
  local members, layers, is_derived = {}, {}, { [squeeze.output:root()] = true }
  while node and #members < MOST_EXCITATION_MEMBERS and not (owner and owner.parallel) do
    local follows = may_join(node)
      and list.find(graph.reads(node), function(source)
        return is_derived[source:root()]
      end)
    if not follows or node.weights and not knobs.of(entry.settings, node.origin).excitation_kernel then
      return nil
    end
    is_derived[node.output:root()] = true
    members[#members + 1], layers[#layers + 1] =
      { original = node, node = node }, node.weights and node.origin
    if #list.unique(layers) == 2 and writes_gate(node, uses) then
      return band.gather(members, { shape = {} }, uses, members[1].node.origin, "fuse_excitation")
    end
    node = uses:working_neighbour(node, 1)
  end
  return nil
end

local EXCITATION = { name = "fuse_excitation", exact = true, kinds = { "reduce", "window" }, forwards = true }
share.excitations = rewrite.pass(EXCITATION, excitation)

return share
