-- Gives a map to each of the layers that write its input piece by piece, as the phases of a transposed or a
-- sub-pixel convolution do, so that it becomes part of their epilogues.
local E = require("ir.expr")
local Uses = require("optimise.uses")
local compose = require("optimise.compose")
local graph = require("ir.graph")
local inline = require("optimise.fusion.inline")
local list = require("base.list")
local pieces_of = require("optimise.fusion.pieces")
local tier = require("ir.expr.tier")
local view = require("ir.view")

-- Each piece gets a copy of the map's code.
local MOST_PIECES, MOST_OPERATIONS = 8, 128

---@param node Node
---@return boolean
local function is_layer(node)
  return node.input ~= nil and node.epilogue ~= nil
end

---@param piece Node
---@param map Node
---@param read View the whole tensor, as the map reads it
---@return Node?
local function with_epilogue(piece, map, read)
  local order = read:memory_order()
  local views = list.map(graph.views(map), function(source)
    return source:permute(order)
  end)
  local shape = view.merged_shape(views)
  local function flat(source)
    return assert(source:permute(order):try_reshape(shape))
  end
  local follow = compose.through(piece.output, flat(read))
  if not follow then
    return nil
  end
  local moved = graph.map_views(map, function(source)
    return follow(flat(source))
  end)
  local epilogue = E.substitute(moved.expr, function(expr)
    return expr.view and expr.view.tensor == read.tensor and E.cast(piece.epilogue, read.dtype) or nil
  end)
  if #E.walk(epilogue) > MOST_OPERATIONS or tier.obstacle(epilogue, #piece.output.shape) then
    return nil
  end
  local sources, rules = graph.provenance({ piece, map })
  rules = list.unique(list.join(rules, { "fuse_epilogue" }))
  return graph.changed(
    piece,
    { epilogue = epilogue, output = moved.output, sources = sources, rules = rules }
  )
end

---@param map Node
---@param uses Uses
---@return Node[]? pieces
---@return Node[] replacements
local function split(map, uses)
  for _, read in ipairs(map.kind == "map" and not map.obstacle and E.views(map.expr) or {}) do
    local pieces = pieces_of(map, read, uses, MOST_PIECES, is_layer)
    if pieces and inline.only_load(map, read.tensor) then
      local replacements = {}
      for _, piece in ipairs(pieces) do
        replacements[#replacements + 1] = with_epilogue(piece, map, read)
      end
      if #replacements == #pieces then
        return pieces, replacements
      end
    end
  end
  return nil, {}
end

---@param nodes Node[]
---@param uses Uses
---@return Node[]
local function fuse(nodes, uses)
  local done = {}
  for _, node in ipairs(nodes) do
    local pieces, replacements = split(node, uses)
    for index, piece in ipairs(pieces or {}) do
      -- They run where the map did, in their own order.
      uses:replace(piece, replacements[index], uses.position[node] - 1 + index / #replacements)
    end
    if pieces then
      uses:remove(node)
    end
    list.extend(done, pieces and replacements or { node })
  end
  return list.filter(done, function(node)
    return uses.block[node]
  end)
end

---@param program Program
return function(program)
  local uses = Uses.of(program)
  program.nodes = graph.rebuild_blocks(program.nodes, function(nodes)
    return fuse(nodes, uses)
  end)
end
