-- --state_type: stores the states narrow, and with them the tensors that join their old rows and their new
-- ones. So a row is rounded before it is first read, and has the same bits in its own run as in later ones.
local Uses = require("optimise.uses")
local copies = require("optimise.state.copies")
local dtypes = require("ir.dtypes")
local errors = require("base.errors")
local graph = require("ir.graph")
local list = require("base.list")
local tensor = require("ir.tensor")

---@param entry Entry
return function(entry)
  local dtype = entry.settings.state_type
  if not dtype then
    return
  end
  local floats = list.filter(entry.states, function(state)
    return dtypes[state.input.view.dtype].compute == "float32"
  end)
  if not floats[1] then
    local cause = entry.states[1] and "no state is of float32 or a narrower float" or "there is no --state"
    errors.input("--state_type: %s; leave it out", cause)
  end
  local uses, is_narrowed, stored_as = Uses.of(entry), {}, {}
  for _, state in ipairs(floats) do
    for subject, carries in pairs(copies.carriers(uses, state)) do
      is_narrowed[subject] = is_narrowed[subject] or carries
    end
  end
  local function narrowed(subject)
    if is_narrowed[tensor.root(subject)] and not stored_as[subject] then
      local own = tensor.replacing(subject, subject.role, dtype, subject.size)
      local base = subject.base and narrowed(subject.base)
      stored_as[subject] = list.changed(subject, { id = own.id, dtype = dtype, base = base })
    end
    return stored_as[subject] or subject
  end
  local function over_narrowed(source)
    return source:over(narrowed(source.tensor))
  end
  entry.nodes = graph.rebuild_backwards(entry.nodes, function(node)
    local is_changed = list.find(graph.views(node), function(source)
      return is_narrowed[source:root()]
    end)
    return is_changed and graph.map_views(node, over_narrowed) or node
  end)
  for _, state in ipairs(floats) do
    state.input.view, state.output.view = over_narrowed(state.input.view), over_narrowed(state.output.view)
  end
end
