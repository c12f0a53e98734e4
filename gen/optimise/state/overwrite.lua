-- Keeps a state in one copy if each run only scatters into it, as TensorScatter does. That loses what was
-- there, so nothing may fail from the first such scatter on; the calls test the status before it.
local Uses = require("optimise.uses")
local copies = require("optimise.state.copies")
local graph = require("ir.graph")
local list = require("base.list")
local view = require("ir.view")

---@param node Node
---@return boolean
local function may_fail(node)
  return node.kind == "check" or list.find_by(graph.steps(node), "op", "checked") ~= nil
end

---@param node Node
---@return Tensor? the tensor that it copies, element for element
local function copied_whole(node)
  local source, output = graph.copied(node), node.output
  local is_alike = source
    and source:covers_tensor()
    and output:covers_tensor()
    and source:over(output.tensor):key() == output:key()
    and source.dtype == output.dtype
  return source and is_alike and source.tensor or nil
end

---@param entry Entry
---@param uses Uses
---@param state State
---@param safe_from number the position of the last node that may fail
---@return Tensor? changed the copy of its input that the scatters change
---@return Node[]? the copies that lead to that and from it
local function scattered_copy(entry, uses, state, safe_from)
  if not (state.input and state.output) then
    return
  end
  local old, new = state.input.view, state.output.view
  local ends = copies.writers(uses, new.tensor)
  local changed = #ends == 1 and copied_whole(ends[1])
  local writers = changed and changed.role == "temporary" and copies.writers(uses, changed) or {}
  local is_scattered = writers[2]
    and copied_whole(writers[1]) == old.tensor
    and list.equal(old.shape, new.shape)
    and list.equal(old.strides, view.dense(old.tensor, state.room).strides)
    and list.all(list.join(writers, ends), function(node, place)
      local is_in_order = place == 1 or uses.position[node] > safe_from
      return is_in_order
        and uses.block[node] == entry.nodes
        and (place == 1 or node == ends[1] or node.kind == "scatter")
    end)
    and uses.position[ends[1]] > uses.position[writers[#writers]]
    and uses:all_readers(old.tensor, function(reader)
      return uses.position[reader] < uses.position[writers[2]]
    end)
  if changed and is_scattered then
    return changed, { writers[1], ends[1] }
  end
end

---@param entry Entry
return function(entry)
  if not entry.states[1] then
    return
  end
  local uses, safe_from, homes, needless = Uses.of(entry), 0, {}, {}
  for _, node in ipairs(list.filter(graph.flatten(entry.nodes), may_fail)) do
    safe_from = math.max(safe_from, uses.position[node])
  end
  for _, state in ipairs(entry.states) do
    local changed, both_copies = scattered_copy(entry, uses, state, safe_from)
    if changed and both_copies and not state.is_in_place then
      homes[changed], state.is_in_place, state.output.view.tensor.is_overwritten =
        state.output.view.tensor, true, true
      list.extend(needless, both_copies)
    end
  end
  if needless[1] then
    entry.nodes = copies.rehoused(list.without(entry.nodes, needless), homes)
  end
end
