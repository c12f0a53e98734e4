-- Fusion by placing storage: a tensor is kept where a copy would put it, inside a Concat's result or in an
-- output, so that its writers fill that place. A map or an epilogue with no other reader is there already.
local compose = require("optimise.fusion.compose")
local graph = require("ir.graph")
local list = require("base.list")
local rewrite = require("optimise.rewrite")

local place = {}

-- In a chain of Concats each piece ends up in all the later results. Its writer names only the nearest.
local MOST_CONCATS_NAMED = 4

local STRIDED_KINDS = { "map", "reduce", "scan", "sort", "scatter", "window", "matmul", "conv", "attention" }

---@param node Node
---@param subject Tensor
---@return boolean whether it relies on the tensor's own strides, as computed positions do
function place.needs_dense(node, subject)
  return not list.index_of(STRIDED_KINDS, node.kind)
    or graph.gathers_from(node, subject)
    or node.kind == "scatter" and node.output.tensor == subject
end

---@param node Node
---@param old View the whole of a tensor, row-major, with no axis of size 1
---@param new View
---@return Node? the same work on the tensor in its new place
local function moved(node, old, new)
  local fits = new:is_contiguous() or not place.needs_dense(node, old.tensor)
  local result = graph.map_views(node, function(source)
    if source:root() ~= old.tensor then
      return source
    end
    local follow = source.tensor == old.tensor and compose.through(source, old)
    fits = fits and follow and true or false
    return follow and follow(new) or source
  end)
  local keeps_tier = node.kind ~= "map" or compose.is_vector(result) or not compose.is_vector(node)
  return fits and keeps_tier and result or nil
end

---@param copy Node
---@param limits FusionLimits
---@return boolean? whether it copies a whole tensor into a Concat's result, or from there to an output
local function is_placement(copy, limits)
  local read, written = graph.copied(copy), copy.output.tensor
  -- Any other destination may be a variable, which changes while the tensor is still needed.
  if not (read and (limits.is_concat_result[written] or written.role == "output")) then
    return false
  end
  local is_wanted = #copy.sources == 0 and limits.is_concat_result[read.tensor]
    or copy.origin and limits.is_concat(copy.origin) and limits:allows_destination(copy)
  return is_wanted
    and read.tensor.role == "temporary"
    and read.dtype == written.dtype
    and read:covers_tensor()
end

---@param copy Node
---@param original Node that copy before this pass
---@param uses Uses
---@param entry Entry
---@return Edit? that makes the copy needless
local function without(copy, original, uses, entry)
  local flat = graph.in_memory_order(copy, copy.expr.view)
  local old, new = assert(flat.expr.view), flat.output
  -- Readers were laid out for neighbours that lie side by side.
  if uses:reader_count(old.tensor) > 1 and (new.strides[#new.shape] or 1) ~= 1 then
    return nil
  end
  local edit, writers = { [copy] = {} }, uses.writers[old.tensor].nodes
  for _, nodes in ipairs({ writers, uses.readers[old.tensor].nodes }) do
    for node in pairs(nodes) do
      edit[node] = edit[node]
        or {
          entry.enhancement:follow(node, function(form)
            return moved(form, old, new)
          end),
        }
      if node ~= copy and not edit[node][1] then
        return nil
      end
    end
  end
  local named = #copy.sources - #original.sources < MOST_CONCATS_NAMED and copy or original
  for writer in pairs(writers) do
    local result = rewrite.inherit(edit[writer][1], { writer, named }, copy.origin and "fuse_concat")
    local is_too_large = #result.sources > math.max(#writer.sources, entry.fusion.settings.max_fusion_size)
      and not writer.weights
    local is_earlier = uses.block[writer] == uses.block[copy] and uses.position[writer] <= uses.position[copy]
    if is_too_large or not (is_earlier and uses:is_ready_at(new, writer, copy)) then
      return nil
    end
  end
  return edit
end

---Backwards, so that a result has its own place before its pieces get theirs.
---@param entry Entry
function place.concats(entry)
  local originals = {}
  local function placed(copy, uses)
    local edit = is_placement(copy, entry.fusion) and without(copy, originals[copy] or copy, uses, entry)
    for old, nodes in pairs(edit or {}) do
      originals[nodes[1] or old] = originals[old] or old
    end
    return edit or nil
  end
  rewrite.pass({ name = "fuse_concat", exact = true, kinds = { "map" } }, placed)(entry)
end

---Moves the copy to an output from the end of the graph to just after the map that it copies. The two become
---one node in the copy's place, which would otherwise part the last step of a softmax from the rest.
---@param copy Node
---@param uses Uses
---@return Edit?
local function hoisted(copy, uses)
  local read, written = #copy.sources == 0 and graph.copied(copy), copy.output.tensor
  local map = read
    and written.role == "output"
    and uses.writers[written].count == 1
    and uses:private_producer(read.tensor, copy)
  local can_move = map
    and map.kind == "map"
    and uses:is_ready_at(copy.expr.view, map, copy)
    and uses:is_ready_at(copy.output, map, copy)
  return can_move and { [copy] = {}, [map] = { map, copy } } or nil
end

place.outputs =
  rewrite.pass({ name = "hoist_output", exact = true, kinds = { "map" }, forwards = true }, hoisted)

return place
