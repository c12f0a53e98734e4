-- Gives each kind of blocker its remedy, with flags that work as they are when added to the user's command.
local S = require("ir.size")
local errors = require("base.errors")
local list = require("base.list")
local wording = require("base.wording")

local EXTENTS_FLAG, MOST_SHAPE_ELEMENTS = "--runtime_extents", 64

---@class Diagnosis
---@field inputs SourceValue[] the model's
---@field reach Reach
---@field settings Settings
---@field findings Finding[]
---@field bound integer that was tried for each extent without one

---@param diagnosis Diagnosis
---@param ... BlockerKind
---@return Finding[]
local function of_kinds(diagnosis, ...)
  local kinds = { ... }
  return list.filter(diagnosis.findings, function(finding)
    return list.index_of(kinds, finding.kind)
  end)
end

---@param findings Finding[]
---@return string[] the nodes of the main graph that hold them
local function holders(findings)
  return list.flat_map(findings, function(finding)
    return finding.holders or { finding.node and finding.node.name }
  end)
end

---@param findings Finding[]
---@param remedy Remedy
local function give(findings, remedy)
  for _, finding in ipairs(findings) do
    finding.remedy = remedy
  end
end

---One cut serves them all, since a second --cut_at would bring back what the first dropped.
---@param diagnosis Diagnosis
local function advise_cut(diagnosis)
  local settings, stopped = diagnosis.settings, of_kinds(diagnosis, "operator", "extent")
  local needs_its_outputs = settings.image or settings.state[1]
  local names = list.map(needs_its_outputs and {} or diagnosis.reach:before(holders(stopped)), function(name)
    return wording.spelled(name, ";")
  end)
  local cut = "; ingot can build the part before it "
    .. (settings.cut_at[1] and "if --cut_at becomes" or "with")
  local flags = names[1] and wording.flag("--cut_at", table.concat(names, ";"))
  for _, finding in ipairs(stopped) do
    local advice = finding.remedy and finding.remedy.advice
      or finding.subject and ("give the dimension %s one size"):format(errors.quote(finding.subject))
      or "apply it before the selection"
    finding.remedy = { advice = advice .. (flags and cut or ""), flags = flags }
  end
end

---@param inputs string[]
---@return string[] flags that freeze each from a file of its own
local function freezing(inputs)
  local flags, is_taken = {}, {}
  for _, name in ipairs(inputs) do
    local stem = name:gsub("[^%w_]", "_"):sub(1, 100)
    while is_taken[stem] do
      stem = stem .. "_"
    end
    is_taken[stem] = true
    list.extend(flags, wording.flag("--const_input", ("%s=%s.npy"):format(wording.spelled(name, "="), stem)))
  end
  return flags
end

---@param input SourceValue
---@return boolean whether it may well be a shape, and not data
local function is_small(input)
  return input.shape ~= nil and S.are_fixed(input.shape) and list.product(input.shape) <= MOST_SHAPE_ELEMENTS
end

---@param diagnosis Diagnosis
local function advise_extents(diagnosis)
  local settings, unbounded = diagnosis.settings, of_kinds(diagnosis, "bound")
  give(
    of_kinds(diagnosis, "runtime_extents"),
    { advice = "allow run-time extents with", flags = { EXTENTS_FLAG } }
  )
  local flags = { not settings.runtime_extents and EXTENTS_FLAG or nil }
  for _, subject in ipairs(list.unique(list.field(unbounded, "subject"))) do
    list.extend(
      flags,
      wording.flag("--max_extent", ("%s=%d"):format(wording.spelled(subject), diagnosis.bound))
    )
  end
  local inputs = list.unique(list.flat_map(unbounded, function(finding)
    local own = list.without(diagnosis.reach:inputs_of(finding.deciders), list.names(settings.const_input))
    return list.all(own, function(name)
      return is_small((assert(list.named(diagnosis.inputs, name))))
    end) and own or {}
  end))
  local other = inputs[1] and ("fix the shape with %s, or "):format(wording.command(freezing(inputs))) or ""
  give(
    unbounded,
    { advice = other .. "give the largest extent that a run may need, for example", flags = flags }
  )
end

---@param diagnosis Diagnosis
local function advise_freezing(diagnosis)
  local reach = diagnosis.reach
  local _, is_unknowable = reach:after({ nodes = holders(of_kinds(diagnosis, "operator")) }, true)
  -- An input that takes a raw file stays one until its shape is fixed.
  local unfrozen = list.without(reach:inputs(), list.names(diagnosis.settings.const_input))
  local frozen = list.without(reach:inputs(), unfrozen)
  local _, varies = reach:after({ tensors = unfrozen }, true)
  local _, will_be_known = reach:after({ tensors = frozen }, true)
  local traced, subjects = {}, {}
  for _, finding in ipairs(of_kinds(diagnosis, "value")) do
    local subject = finding.subject
    if is_unknowable[subject] or will_be_known[subject] and not varies[subject] then
      finding.kind = "consequence"
    elseif varies[subject] then
      traced[#traced + 1], subjects[#subjects + 1] = finding, subject
    end
  end
  local flags = freezing(list.without(reach:inputs_of(subjects), frozen))
  give(traced, { advice = "save the value of each input that decides it, and freeze it with", flags = flags })
end

---@param diagnosis Diagnosis whose findings gain their remedies
return function(diagnosis)
  advise_cut(diagnosis)
  advise_extents(diagnosis)
  advise_freezing(diagnosis)
end
