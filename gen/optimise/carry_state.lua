-- Takes the pairs of --state out of the entry's inputs and outputs. They live in the workspace instead.
local S = require("ir.size")
local errors = require("base.errors")
local list = require("base.list")
local states = require("read.states")

---@param input Port
---@param output Port
local function check_pair(input, output)
  local from, to = output.view, input.view
  local cause, remedy
  if not S.are_fixed(to.shape) then
    cause, remedy = "a state has one size in all runs", "give its dimensions single sizes"
  elseif not S.are_fixed(from.shape) then
    cause, remedy = "the output's shape depends on the data or on a range", "pad it to the input's"
  elseif from.dtype ~= to.dtype then
    cause, remedy = "their types differ", "pair others, or give both one type"
  elseif not list.equal(from.shape, to.shape) then
    cause, remedy = "their shapes differ", "pair others, or make the model keep a state of one size"
  end
  if cause then
    errors.input(
      "--state: output %q, %s %s, cannot become input %q, %s %s, because %s; %s",
      output.name,
      from.dtype,
      from.shape,
      input.name,
      to.dtype,
      to.shape,
      cause,
      remedy
    )
  end
end

---@param entry Entry
return function(entry)
  local outputs = states.carried(entry.outputs)
  entry.states = list.map(states.carried(entry.inputs), function(input, number)
    check_pair(input, outputs[number])
    return { input = input, output = outputs[number] }
  end)
  entry.inputs, entry.outputs = states.visible(entry.inputs), states.visible(entry.outputs)
end
