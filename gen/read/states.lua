-- --state: marks the outputs that become inputs of the next call.

local errors = require("base.errors")
local list = require("base.list")
local values = require("read.onnx.values")

local states = {}

---Names may hold colons, so each colon is tried.
---@param text string OUTPUT:INPUT
---@param source SourceGraph
---@return SourceValue output
---@return SourceValue input
local function find_pair(text, source)
  local wrong_output, wrong_input
  for colon in text:gmatch("():") do
    local left, right = text:sub(1, colon - 1), text:sub(colon + 1)
    local output, input = list.named(source.outputs, left), list.named(source.inputs, right)
    if output and input then
      return output, input
    elseif list.named(source.inputs, left) and list.named(source.outputs, right) then
      errors.input("the output comes first; write %s", errors.quote(right .. ":" .. left))
    end
    wrong_input, wrong_output = output and right or wrong_input, input and left or wrong_output
  end
  if wrong_input then
    values.refuse_unknown("input", wrong_input, source.inputs)
  end
  error(values.refuse_unknown("output", wrong_output or text:match("^(.-):"), source.outputs))
end

---@generic T: SourceValue|Port
---@param ports T[]
---@return T[] those that the caller of the model sees
function states.visible(ports)
  return list.filter(ports, function(value)
    return not value.state
  end)
end

---@generic T: SourceValue|Port
---@param ports T[]
---@return T[] the others, in the order of their pairs
function states.carried(ports)
  local carried = {}
  for _, value in ipairs(ports) do
    if value.state then
      carried[value.state] = value
    end
  end
  return carried
end

---@param source SourceGraph changed in place
---@param pairs_given string[]
function states.mark(source, pairs_given)
  for number, text in ipairs(pairs_given) do
    local place = "--state " .. errors.plain(text)
    local output, input = errors.within(place, find_pair, text, source)
    local taken = output.state and output or input.state and input
    if taken then
      errors.input("%s: %s is in another pair too; keep one", place, errors.quote(taken.name))
    end
    output.state, input.state = number, number
  end
  -- A recurrent cell may have nothing but its state to show.
  if #states.visible(source.outputs) == 0 then
    local shown = list.map(source.outputs, function(output)
      return list.changed(output, { state = false })
    end)
    source.outputs = list.join(shown, source.outputs)
  end
end

return states
