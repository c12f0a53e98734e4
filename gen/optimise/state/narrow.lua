-- --state_type: stores the states narrow, and with them the tensors that join their old rows and their new
-- ones. So a row is rounded before it is first read, and has the same bits in its own run as in later ones.
local Uses = require("optimise.uses")
local copies = require("optimise.state.copies")
local dtypes = require("ir.dtypes")
local errors = require("base.errors")
local list = require("base.list")
local tensor = require("ir.tensor")

---@param entry Entry
return function(entry)
  local dtype = entry.settings.state_type
  if not dtype then
    return
  end
  local floats = list.filter(entry.states, function(state)
    return dtypes[state.port.view.dtype].compute == "float32"
  end)
  if not (floats[1] or entry.face or entry.settings.entry) then -- another entry may have one
    local cause = entry.states[1] and "no state is of float32 or a narrower float" or "there is no --state"
    errors.input("--state_type: %s; leave it out", cause)
  end
  local uses, narrowed = Uses.of(entry), {}
  for _, state in ipairs(floats) do
    for subject, carries in pairs(copies.carriers(uses, state)) do
      if carries and not narrowed[subject] then
        local own = tensor.replacing(subject, subject.role, dtype, subject.size)
        narrowed[subject] = list.changed(subject, { id = own.id, dtype = dtype })
      end
    end
    for _, port in ipairs(list.join({ state.input }, { state.output })) do
      port.view = port.view:over(narrowed[port.view.tensor])
    end
  end
  entry.nodes = copies.rehoused(entry.nodes, narrowed)
end
