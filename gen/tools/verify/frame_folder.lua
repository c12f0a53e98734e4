-- Finds the samples of a model with state. They may have files for the state too, as a recording of the model
-- without --state has.

local errors = require("base.errors")
local list = require("base.list")
local sample_folder = require("tools.verify.sample_folder")
local states = require("read.states")

local frame_folder = {}

---@param paths string[]
---@param values SourceValue[] which they give
---@return string[] visible
---@return string[] carried
local function split(paths, values)
  local visible, carried = {}, {}
  for index, value in ipairs(values) do
    local side = value.state and carried or visible
    side[value.state or #visible + 1] = paths[index]
  end
  return visible, carried
end

---@param path string
---@param inputs SourceValue[]
---@param outputs SourceValue[]
---@param settings Settings
---@return SampleFiles[]
local function find_for(path, inputs, outputs, settings)
  local graph = { nodes = {}, inputs = inputs, outputs = outputs, constants = {} }
  return list.map(sample_folder.find(path, graph, settings), function(found)
    local visible, carried = split(found.inputs, inputs)
    local expected = found.expected and split(found.expected, outputs)
    return { name = found.name, inputs = visible, state = carried[1] and carried, expected = expected }
  end)
end

---@param path string
---@param graph SourceGraph with or without state
---@param settings Settings
---@return SampleFiles[] samples whose inputs and expected outputs are the visible ones
function frame_folder.find(path, graph, settings)
  local inputs, outputs = states.visible(graph.inputs), states.visible(graph.outputs)
  local fuller = { { graph.inputs, graph.outputs }, { graph.inputs, outputs }, { inputs, graph.outputs } }
  for _, layout in ipairs(#inputs < #graph.inputs and fuller or {}) do
    if errors.quietly(errors.attempt, find_for, path, layout[1], layout[2], settings) then
      return find_for(path, layout[1], layout[2], settings)
    end
  end
  return find_for(path, inputs, outputs, settings)
end

return frame_folder
