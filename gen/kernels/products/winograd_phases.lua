-- The transforms along an axis with a stride. The inputs and the taps fall into phases, by their remainders,
-- and each phase is a convolution without a stride. The phases' transformed values lie one after another.
local code = require("kernels.text.code")
local integers = require("base.integers")
local list = require("base.list")

local phases = {}

---@class WinogradPhase: WinogradAxis
---@field remainder integer
---@field first integer its place among the transformed values

---@param axis WinogradAxis
---@return WinogradPhase[]
function phases.of(axis)
  local first = 0
  return list.map(list.range(0, axis.step - 1), function(remainder)
    local taps = integers.ceil_div(axis.taps - remainder, axis.step)
    local size = axis.outputs + taps - 1
    first = first + size
    return list.changed(
      axis,
      { step = 1, taps = taps, size = size, remainder = remainder, first = first - size }
    )
  end)
end

---@param axis WinogradAxis
---@param part string "input", "weights" or "output"
---@param name_of fun(phase: WinogradAxis): string the function of a phase with several taps
---@return Code[] statements
function phases.transform(axis, part, name_of)
  local lines = {}
  local function add(form, ...)
    lines[#lines + 1] = code.format(form, ...)
  end
  for _, phase in ipairs(phases.of(axis)) do
    local own, first = "phase" .. phase.remainder, phase.first
    local values = list.map(list.range(0, (part == "input" and phase.size or phase.taps) - 1), function(place)
      return code.format("in[%d]", place * axis.step + phase.remainder)
    end)
    if part ~= "output" and phase.taps > 1 then
      add("const vf %s[] = {%s};", own, values)
      add("%s(%s, out + %d);", name_of(phase), own, first)
    elseif part ~= "output" then
      for place = 1, phase.size do
        add("out[%d] = %s;", first + place - 1, values[place] or values[1])
      end
    elseif first == 0 then
      add("%s(in, out);", name_of(phase))
    else
      if phase.taps > 1 then
        add("vf %s[%d];", own, axis.outputs)
        add("%s(in + %d, %s);", name_of(phase), first, own)
      end
      for place = 0, axis.outputs - 1 do
        local term = phase.taps > 1 and code.format("%s[%d]", own, place)
          or code.format("in[%d]", first + place)
        add("out[%d] = vf_add(out[%d], %s);", place, place, term)
      end
    end
  end
  return lines
end

return phases
