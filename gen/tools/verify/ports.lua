-- The names and files by which a binary takes and gives a graph's tensors. An entry that is taken as a model
-- by itself has some of the whole build's states for inputs and outputs.
local errors = require("base.errors")
local list = require("base.list")
local states = require("read.states")

local ports = {}

---@class BinaryPorts
---@field arguments string[] that every run needs
---@field inputs PortSummary[]
---@field outputs (PortSummary|{file: string})[]
---@field states (StateSummary|{file: string})[]

---@generic T
---@param items T[]?
---@param stem string
---@return T[]
local function with_files(items, stem)
  return list.map(items or {}, function(item, index)
    return list.changed(item, { file = ("%s_%d.npy"):format(stem, index - 1) })
  end)
end

---@param interface table of a build or of one of its entries, as in the manifest
---@return BinaryPorts
function ports.of(interface)
  return {
    arguments = { interface.name and "--entry=" .. interface.name },
    inputs = interface.inputs,
    outputs = with_files(interface.outputs, "output"),
    states = with_files(interface.states, "state"),
  }
end

---@param whole table a build's interface
---@param name string of one of its entries
---@param graph SourceGraph that entry as a model by itself
---@return BinaryPorts
function ports.of_entry(whole, name, graph)
  local face, all = assert(list.named(whole.entries, name)), with_files(whole.states, "state")
  local own = ports.of(face)
  local function found(values, visible, side)
    return list.map(values, function(value)
      local state = list.find_by(all, side, value.name)
      return list.named(visible, value.name)
        or state and list.changed(state, { name = value.name })
        or errors.input("the build's entry %q has no %s %q; build it again", name, side, value.name)
    end)
  end
  return {
    arguments = own.arguments,
    inputs = found(states.visible(graph.inputs), own.inputs, "input"),
    outputs = found(states.visible(graph.outputs), own.outputs, "output"),
    states = found(states.carried(graph.inputs), {}, "input"),
  }
end

return ports
