-- Checks a request against the generator's declarations, which makes it an assignment.
local errors = require("base.errors")
local list = require("base.list")
local values = require("options.knobs.values")
local wording = require("base.wording")

local assignment = {}

---@class KnobAssignment: KnobOrigin
---@field name string
---@field value KnobValue
---@field target string? a group or a glob; without one, the whole model
---@field globs string[]? the target's
---@field via string? the model's knob that made it

---@param name string
---@param names string[]
---@return any never
function assignment.refuse_name(name, names)
  local unknown = "%s is not a knob%s; `ingot knobs` lists them"
  return errors.input(unknown, errors.quote(name), wording.suggestion(name, names))
end

---@param name string
---@param target string?
---@return Knob
function assignment.knob_for(name, target)
  local knob = values.knobs[name] or assignment.refuse_name(name, list.sorted_keys(values.knobs))
  if target and knob.is_global then
    errors.input("%s has one value for the whole model; drop the @ and what follows", name)
  elseif target == "" then
    errors.input("nothing follows the @; name a group, or write a glob of nodes")
  end
  return knob
end

---@param request KnobRequest
---@param groups table<string, string[]>
---@return KnobAssignment
function assignment.of(request, groups)
  local target = request.target
  return {
    name = request.name,
    value = values.parse(assignment.knob_for(request.name, target), request.text),
    target = target,
    globs = target and (groups[target] or { target }),
    source = request.source,
    place = request.place,
  }
end

return assignment
