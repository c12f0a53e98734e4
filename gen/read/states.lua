-- --state: marks the outputs that become inputs of the next call.

local errors = require("base.errors")
local globs = require("base.globs")
local list = require("base.list")
local values = require("read.onnx.values")
local wording = require("base.wording")

local states = {}

---@alias StatePair { output: SourceValue, input: SourceValue }

---@param text string a name, or else a glob
---@param ports SourceValue[]
---@return { port: SourceValue, key: string }[]? the key is what the wildcards take
local function matched(text, ports)
  local named = list.named(ports, text)
  local found = named and { { port = named, key = "" } }
    or list.collect(ports, function(port)
      local captures = globs.captures(text, port.name)
      return captures and { port = port, key = table.concat(captures, "\0") }
    end)
  return found[1] and found
end

---@param outputs { port: SourceValue, key: string }[]
---@param inputs { port: SourceValue, key: string }[]
---@return StatePair[] in the order of the inputs
local function paired(outputs, inputs)
  local faults = {}
  for _, side in ipairs({ { outputs, inputs, "input" }, { inputs, outputs, "output" } }) do
    local lone = list.collect(side[1], function(each)
      return not list.find_by(side[2], "key", each.key) and each.port.name or nil
    end)
    faults[#faults + 1] = lone[1] and ("no %s goes with %s"):format(side[3], wording.names(lone))
  end
  if faults[1] then
    errors.input(
      "it matches %s and %s, and %s; write globs whose wildcards take the same text on both sides",
      wording.count(#outputs, "output"),
      wording.count(#inputs, "input"),
      table.concat(faults, ", and ")
    )
  end
  return list.map(inputs, function(input)
    return { output = list.find_by(outputs, "key", input.key).port, input = input.port }
  end)
end

---Names may hold colons, so each colon is tried.
---@param text string OUTPUT:INPUT
---@param source SourceGraph
---@return StatePair[]
local function find_pairs(text, source)
  local wrong_output, wrong_input
  for colon in text:gmatch("():") do
    local left, right = text:sub(1, colon - 1), text:sub(colon + 1)
    local outputs, inputs = matched(left, source.outputs), matched(right, source.inputs)
    if outputs and inputs then
      return paired(outputs, inputs)
    elseif matched(left, source.inputs) and matched(right, source.outputs) then
      errors.input("the output comes first; write %s", errors.quote(right .. ":" .. left))
    end
    wrong_input, wrong_output = outputs and right or wrong_input, inputs and left or wrong_output
  end
  if wrong_input then
    values.refuse_unknown("input", wrong_input, source.inputs)
  end
  error(values.refuse_unknown("output", wrong_output or text:match("^(.-):"), source.outputs))
end

---@param source SourceGraph
---@param pairs_given string[]
---@return StatePair[]
function states.pairs(source, pairs_given)
  local is_taken = {}
  return list.flat_map(pairs_given, function(text)
    local place = "--state " .. errors.plain(text)
    local found = errors.within(place, find_pairs, text, source)
    for _, pair in ipairs(found) do
      local taken = is_taken[pair.output] and pair.output or is_taken[pair.input] and pair.input
      if taken then
        errors.input("%s: %s is in another pair too; keep one", place, errors.quote(taken.name))
      end
      is_taken[pair.output], is_taken[pair.input] = true, true
    end
    return found
  end)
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

---A recurrent cell may have nothing but its state to show.
---@param source SourceGraph changed in place
function states.show_some_output(source)
  if #states.visible(source.outputs) == 0 then
    local shown = list.map(source.outputs, function(output)
      return list.changed(output, { state = false })
    end)
    source.outputs = list.join(shown, source.outputs)
  end
end

---@param source SourceGraph changed in place
---@param pairs_given string[]
---@param own StatePair[]? that the model's file makes, of which --cut_at may have dropped a side
function states.mark(source, pairs_given, own)
  local given = states.pairs(source, pairs_given)
  local kept = list.filter(own or {}, function(pair)
    local is_given = list.find_by(given, "input", pair.input) or list.find_by(given, "output", pair.output)
    return not is_given
      and list.index_of(source.inputs, pair.input)
      and list.index_of(source.outputs, pair.output)
  end)
  for number, pair in ipairs(list.join(kept, given)) do
    pair.output.state, pair.input.state = number, number
  end
  states.show_some_output(source)
end

return states
