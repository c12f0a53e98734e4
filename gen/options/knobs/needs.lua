-- What happens when a knob's need is not met: the knob follows a later source, and otherwise it is an error.
local declarations = require("options.knobs.declarations")
local errors = require("base.errors")
local is_later = require("options.sources").is_later
local list = require("base.list")
local values = require("options.knobs.values")

local needs = {}

---@class UnmetNeed
---@field asked KnobAssignment
---@field cause KnobAssignment which switched the need off

---@param asked KnobOrigin
---@param cause {source: SettingSource}
---@return boolean
function needs.follows(asked, cause)
  return asked.source == "default" or is_later(cause.source, asked.source)
end

---Returns only if the knob may follow --exact.
---@param name string
---@param text string its value
---@param asked KnobOrigin
---@param exact KnobOrigin
function needs.yield_to_exact(name, text, asked, exact)
  if not needs.follows(asked, exact) then
    local conflict = "%s: %s changes rounding, which %s forbids; drop one of the two"
    errors.input(conflict, asked.place, errors.quote(text), exact.place)
  elseif asked.source ~= "default" then
    errors.notice("%s=%s from the %s gives way to %s", name, errors.plain(text), asked.source, exact.place)
  end
end

---@param assignments KnobAssignment[] those that concern some node, the strongest last
---@return table<string, KnobAssignment> winners by knob
---@return UnmetNeed[]
function needs.settle(assignments)
  local winners, unmet = {}, {}
  for _, candidate in ipairs(assignments) do
    winners[candidate.name] = candidate
  end
  for _, knob in ipairs(declarations) do
    local asked, off = winners[knob.name], values.off(knob)
    local need = list.find(asked.value ~= off and knob.needs or {}, function(name)
      return winners[name].value == values.off(values.knobs[name])
    end)
    if need then
      local cause = winners[need]
      unmet[#unmet + 1] = { asked = asked, cause = cause }
      winners[knob.name] = { name = knob.name, value = off, source = cause.source, place = cause.place }
    end
  end
  return winners, unmet
end

---@param unmet UnmetNeed
---@return string notice if it is no error
function needs.judge(unmet)
  local asked, cause = unmet.asked, unmet.cause
  -- An exception for some nodes does not contradict what the same source says of the whole model.
  local is_exception = asked.source == cause.source and cause.target and not asked.target
  if not (needs.follows(asked, cause) or is_exception) then
    local conflict = "%s: %s needs %s, which is switched off by %s; switch that on, or drop this"
    errors.input(conflict, asked.place, asked.name, cause.name, cause.place)
  end
  local scope = cause.target and " for " .. errors.quote(cause.target) or ""
  return ("%s goes off%s, because it needs %s"):format(asked.name, scope, cause.name)
end

return needs
