-- Keeps a tensor in its place inside the result of a Concat, so that its writers fill that place and nothing
-- is copied. A map or an epilogue with no other reader is there already; this is for all the others, and for
-- the result itself where it is an output.
local E = require("ir.expr")
local Uses = require("optimise.uses")
local compose = require("optimise.compose")
local graph = require("ir.graph")
local inline = require("optimise.fusion.inline")
local list = require("base.list")
local tensor = require("ir.tensor")
local view = require("ir.view")

local RULE = { name = "fuse_concat", exact = true }

-- In a chain of Concats each piece ends up in all the later results. Its writer names only the nearest.
local MOST_CONCATS_NAMED = 4

local STRIDED_KINDS = { "map", "reduce", "scan", "sort", "scatter", "window", "matmul", "conv" }

---@param node Node
---@param subject Tensor
---@return boolean whether it relies on the tensor's own strides, as computed positions do
local function needs_dense(node, subject)
  if not list.index_of(STRIDED_KINDS, node.kind) then
    return true
  end
  for _, field in ipairs(graph.kinds[node.kind].exprs) do
    for _, expr in ipairs(E.walk(node[field])) do
      if expr.op == "gather" and expr.view.tensor == subject then
        return true
      end
    end
  end
  return node.kind == "scatter" and node.output.tensor == subject
end

---@param node Node
---@param old View the whole of a tensor, row-major, with no axis of size 1
---@param new View
---@return Node? the same work on the tensor in its new place
local function moved(node, old, new)
  local fits = new:is_contiguous() or not needs_dense(node, old.tensor)
  local result = graph.map_views(node, function(source)
    if tensor.root(source.tensor) ~= old.tensor then
      return source
    end
    local follow = source.tensor == old.tensor and compose.through(source, old)
    fits = fits and follow and true or false
    return follow and follow(new) or source
  end)
  result.unrounded = fits and node.unrounded and moved(node.unrounded, old, new) or nil
  local keeps_tier = node.kind ~= "map" or inline.is_vector(result) or not inline.is_vector(node)
  return fits and keeps_tier and result or nil
end

---@param node Node
---@param limits FusionLimits
---@return View? old what it copies into a Concat's result, or from there to an output
---@return View? new
local function copied(node, limits)
  local read = node.kind == "map" and node.expr.op == "load" and node.expr.view
  if
    not (
      read
      and read.tensor.role == "temporary"
      and read.dtype == node.output.dtype
      and read:covers_tensor()
    )
  then
    return nil
  end
  local is_piece = node.origin and node.origin.op == "Concat"
  local is_wanted = #node.sources == 0 and limits.is_concat_result[read.tensor]
    or is_piece and limits:allows_destination(node)
  -- Any other destination may be a variable, which changes while the tensor is still needed.
  if
    not (is_wanted and (limits.is_concat_result[node.output.tensor] or node.output.tensor.role == "output"))
  then
    return nil
  end
  local order = read:memory_order()
  local old, new = read:permute(order), node.output:permute(order)
  local shape = view.merged_shape({ old, new })
  return old:try_reshape(shape), new:try_reshape(shape)
end

---@param copy Node
---@param original Node that copy before this pass
---@param uses Uses
---@param limits FusionLimits
---@return table<Node, Node>? replacements that make the copy needless
local function without(copy, original, uses, limits)
  local old, new = copied(copy, limits)
  -- Readers were laid out for neighbours that lie side by side.
  if not (old and new) or uses:reader_count(old.tensor) > 1 and (new.strides[#new.shape] or 1) ~= 1 then
    return nil
  end
  local replacements, writers = {}, uses.writers[old.tensor].nodes
  for _, nodes in ipairs({ writers, uses.readers[old.tensor].nodes }) do
    for node in pairs(nodes) do
      if node ~= copy then
        replacements[node] = moved(node, old, new)
        if not replacements[node] then
          return nil
        end
      end
    end
  end
  local named = #copy.sources - #original.sources < MOST_CONCATS_NAMED and copy or original
  for writer in pairs(writers) do
    local sources, rules = graph.provenance({ writer, named })
    local is_too_large = #sources > #writer.sources
      and not writer.weights
      and #sources > limits.settings.max_fusion_size
    if
      is_too_large
      or uses.block[writer] ~= uses.block[copy]
      or uses.position[writer] > uses.position[copy]
    then
      return nil
    end
    replacements[writer].sources = sources
    replacements[writer].rules = list.unique(list.join(rules, { copy.origin and RULE.name }))
  end
  return replacements
end

---@param program Program
return function(program)
  if not next(program.fusion.is_concat_result) then
    return
  end
  program.rules[RULE.name] = RULE --[[@as Rule]]
  local uses, nodes = Uses.of(program), graph.flatten(program.nodes)
  local latest, original = list.slice(nodes), list.inverse(nodes)
  -- Backwards, so that a result has its own place before its pieces get theirs.
  for index = #nodes, 1, -1 do
    local replacements = without(latest[index], nodes[index], uses, program.fusion)
    if replacements then
      uses:remove(latest[index])
      for old, new in pairs(replacements) do
        latest[uses.position[old]] = new
        uses:replace(old, new)
      end
    end
  end
  program.nodes = graph.rebuild_backwards(program.nodes, function(node)
    local kept = latest[original[node]]
    for _, field in ipairs(graph.kinds[node.kind].blocks) do
      kept[field] = node[field]
    end
    return uses.block[kept] and kept
  end)
end
