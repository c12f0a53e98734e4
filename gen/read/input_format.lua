-- Checks --input_format against the model. The flag only describes the inputs: it never reorders them.

local errors = require("base.errors")
local list = require("base.list")
local registry = require("ops.registry")
local wording = require("base.wording")

local input_format = {}

local COLOURS = 3

---@param graph SourceGraph
---@param input SourceValue
---@return integer? axis of the input, that the first layer takes for channels
---@return string? evidence
local function channels_by_use(graph, input)
  local axes_of = { [input.name] = list.range(1, #input.shape) }
  for _, node in ipairs(graph.nodes) do
    local axes, perm = axes_of[node.inputs[1]], node.attributes.perm
    if axes and registry.of(node).image_axes == "channels first" then
      return axes[2], ("as %s %s reads it"):format(node.op, errors.quote(node.name))
    elseif node.outputs[1] and registry.of(node).image_axes == "kept" then
      axes_of[node.outputs[1]] = axes or axes_of[node.inputs[2]]
    elseif node.outputs[1] and axes and node.op == "Transpose" and perm and perm.type == "ints" then
      axes_of[node.outputs[1]] = list.map(perm.value, function(axis)
        return axes[axis + 1]
      end)
    end
  end
end

---@param graph SourceGraph
---@param input SourceValue
---@return integer? axis nil if nothing tells
---@return string? evidence
local function channel_axis(graph, input)
  local axis, evidence = channels_by_use(graph, input)
  local shape = input.shape --[[@as integer[] ]]
  if not axis and (shape[2] == COLOURS) ~= (shape[#shape] == COLOURS) then
    return shape[2] == COLOURS and 2 or #shape, "by its shape"
  end
  return axis, evidence
end

---One input that fits is enough, since a model may take other tensors of that rank beside its image.
---@param graph SourceGraph
---@param format string such as "NCHW"
function input_format.check(graph, format)
  if format == "ND" then
    return
  end
  local misfit
  for _, input in ipairs(graph.inputs) do
    if input.shape and #input.shape == #format then
      local axis, evidence = channel_axis(graph, input)
      if not axis or axis == format:find("C") then
        return
      end
      local name, shape = errors.quote(input.name), wording.shape(input.shape)
      misfit = misfit or ("%s %s has its channels on axis %d, %s"):format(name, shape, axis - 1, evidence)
    end
  end
  if misfit then
    local wrong = "--input_format is %s, but the input %s; give the model's layout or ND, "
      .. "and to change the layout, put a Transpose into the model"
    errors.input(wrong, format, misfit)
  end
  errors.notice("--input_format=%s describes no input, since none has %d dimensions", format, #format)
end

return input_format
