-- What happens when a knob's need is not met: the knob follows a later source, and otherwise it is an error.
local errors = require("base.errors")
local is_later = require("options.sources").is_later
local list = require("base.list")

local needs = {}

---@class UnmetNeed
---@field asked Request
---@field cause Request which switched the need off

---@param asked Request
---@param cause {source: SettingSource}
---@return boolean
function needs.follows(asked, cause)
  return asked.source == "default" or is_later(cause.source, asked.source)
end

---@param request Request for one of the generator's knobs
---@return boolean
function needs.is_off(request)
  return request.value == (request.spelling.declaration.off or false)
end

---@param asked Request
---@param value any
---@param cause Origin
---@return Request request for that value instead
function needs.overruled(asked, value, cause)
  local request = asked.spelling:request(false, cause, asked.target)
  request.value, request.via = value, asked.via
  return request
end

---@param knobs Knob[]
---@param assignments Request[] those that concern some node, the strongest last
---@return table<string, Request> winners by knob
---@return UnmetNeed[]
function needs.settle(knobs, assignments)
  local winners, unmet = {}, {}
  for _, candidate in ipairs(assignments) do
    winners[candidate.name] = candidate
  end
  for _, knob in ipairs(knobs) do
    local asked = winners[knob.name]
    local cause = list.find(list.pick(winners, not needs.is_off(asked) and knob.needs or {}), needs.is_off)
    if cause then
      unmet[#unmet + 1] = { asked = asked, cause = cause }
      winners[knob.name] = needs.overruled(asked, knob.off or false, cause)
    end
  end
  return winners, unmet
end

---Gives a notice, if it is no error.
---@param unmet UnmetNeed
function needs.judge(unmet)
  local asked, cause = unmet.asked, unmet.cause
  -- An exception for some nodes does not contradict what the same source says of the whole model.
  local is_exception = asked.source == cause.source and cause.target and not asked.target
  if not (needs.follows(asked, cause) or is_exception) then
    local conflict = "%s: %s needs %s, which is switched off by %s; switch that on, or drop this"
    errors.input(conflict, asked.place, asked.spelling.name, cause.spelling.name, cause.place)
  end
  local scope = cause.target and " for " .. errors.quote(cause.target) or ""
  errors.notice("%s goes off%s, because it needs %s", asked.spelling.name, scope, cause.spelling.name)
end

return needs
