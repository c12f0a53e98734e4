-- A plan as ATC's two files: the lists say what most nodes of each operator do, and rules name the others.

local disk = require("base.disk")
local errors = require("base.errors")
local files = require("host.files")
local host = require("host")
local json = require("base.json")
local list = require("base.list")
local names = require("source.precision.names")
local output_folder = require("build.folder")
local paths = require("base.paths")
local source_passes = require("build.source_passes")
local variants = require("options.variants")

local plan_files = {}

plan_files.MIXLIST, plan_files.RULES = "ops_info.json", "customize_dtypes.cfg"
plan_files.CALIBRATION = "calibration.json"

local SIDES = { "inputs", "outputs" }
local FOR_MODEL = "# For the model "
local INCOMING = ".ingot-incoming-plan"
local HEADING = "# The nodes whose types are not those of their operator's list in ops_info.json\n"

---The last line of the rules, by which a later run knows that nobody has written or changed either file.
---@param mixlist string
---@param rules string without that line
---@return string
local function seal(mixlist, rules)
  return ("# Written by ingot tune, checksum %s\n"):format(host.sha256(mixlist .. rules):sub(1, 16))
end

---@param text string
---@return string the line of the rules by which a later run knows that calibration as unchanged
local function calibration_seal(text)
  return ("# With the %s of checksum %s\n"):format(plan_files.CALIBRATION, host.sha256(text):sub(1, 16))
end

---@param settings Settings
---@return boolean whether the plan comes with a calibration of its own
function plan_files.calibrates(settings)
  return settings.to == "int8" and not settings.precision.calibration
end

---@param site TuneSite
---@param plan TunePlan
---@param side "inputs"|"outputs"
---@param place integer
---@return string dtype or nothing, for a tensor that is omitted
function plan_files.type_at(site, plan, side, place)
  local unit = list.index_of(site.role[side], place)
    and (side == "inputs" and site.inputs[place] or site.unit)
  local value = site.facts[side][place]
  return plan[unit] or value and value.dtype or ""
end

---@param sites TuneSite[]
---@param plan TunePlan
---@param dtype string
---@return string
local function mixlist_text(sites, plan, dtype)
  local votes, lists = {}, {}
  for _, site in ipairs(sites) do
    local weight = site.is_nameable and 1 or #sites
    -- A rule for int8 would force roundings that the list leaves out, so there the rules only widen.
    local is_white = plan[site.unit] == dtype or dtype == "int8" and site.is_nameable
    votes[site.operator] = (votes[site.operator] or 0) + (is_white and weight or -weight)
  end
  for _, operator in ipairs(list.filter(list.sorted_keys(votes), names.kind)) do
    local name = votes[operator] > 0 and "white-list" or "black-list"
    lists[name] = lists[name] or { ["to-add"] = {} }
    table.insert(lists[name]["to-add"], operator)
  end
  return next(lists) and json.encode(lists) or "{}\n" -- an empty table would be a list
end

---@param site TuneSite
---@param plan TunePlan
---@param listed NodePlan what the lists alone give the node
---@return boolean
local function needs_rule(site, plan, listed)
  if not names.kind(site.operator) then -- no list can name what an image deployment adds
    return true
  end
  return list.find(SIDES, function(side)
    return list.find(site.role[side], function(place)
      local step = listed.step
      local is_int8 = step and (step.reads[place] or step.layer and step.layer.place == place)
      return (is_int8 and "int8" or listed[side][place] or site.facts[side][place].dtype)
        ~= plan_files.type_at(site, plan, side, place)
    end)
  end) ~= nil
end

---@param site TuneSite
---@param plan TunePlan
---@param side "inputs"|"outputs"
---@return string types up to the first omitted tensor that no float follows
local function slots(site, plan, side)
  local places = site.role[side]
  local last = places[#places] or 1
  while site.facts[side][last + 1] do
    last = last + 1
  end
  local types = list.map(list.range(1, last), function(place)
    return plan_files.type_at(site, plan, side, place)
  end)
  return table.concat(types, ",")
end

---@param settings Settings the user's, without a mode
---@param folder string with the files
---@param has_rules boolean
---@return Settings of the build that follows them
function plan_files.settings(settings, folder, has_rules)
  local prefix = folder:gsub("/*$", "/", 1)
  -- A build remarks on a file without rules, but it must replace one that the description names.
  local is_needed = has_rules or settings.description ~= nil
  return (
    errors.quietly(variants.derive, settings, {
      precision = { "mixed_" .. settings.to },
      calibration = plan_files.calibrates(settings) and { prefix .. plan_files.CALIBRATION } or nil,
      precision_lists = { prefix .. plan_files.MIXLIST },
      node_dtypes = is_needed and { prefix .. plan_files.RULES },
    })
  )
end

---@param place TempFolder which gets the files
---@param graph SourceGraph
---@param settings Settings the user's, without a mode
---@param sites TuneSite[]
---@param plan TunePlan
---@param calibration string?
---@return integer rules
function plan_files.write(place, graph, settings, sites, plan, calibration)
  local mixlist = mixlist_text(sites, plan, settings.to)
  place:write(plan_files.MIXLIST, mixlist)
  place:write(plan_files.RULES, HEADING)
  if calibration then
    place:write(plan_files.CALIBRATION, calibration)
  end
  local own, listed, lines = plan_files.settings(settings, place.folder, false), {}, {}
  local typed = errors.quietly(source_passes, graph, own)
  for _, node in ipairs(typed.users) do
    listed[node.name] = typed.plans[node]
  end
  for _, site in ipairs(sites) do
    if site.is_nameable and needs_rule(site, plan, listed[site.name]) then
      local inputs, outputs = slots(site, plan, "inputs"), slots(site, plan, "outputs")
      lines[#lines + 1] = ("%s::InputDtype:%s,OutputDtype:%s\n"):format(site.name, inputs, outputs)
    end
  end
  place:edit(plan_files.RULES, function(heading)
    local rules = heading
      .. FOR_MODEL
      .. settings.name
      .. "\n"
      .. (calibration and calibration_seal(calibration) or "")
      .. table.concat(lines)
    return rules .. seal(mixlist, rules)
  end)
  return #lines
end

---Refuses, before any long work, to replace anything but the files of an earlier run for this model.
---@param settings Settings
function plan_files.check(settings)
  local folder, model = settings.folder, settings.name
  local function text_of(name)
    local path = folder .. "/" .. name
    return files.status(path) and errors.in_file(path, paths.map_input, path):bytes()
  end
  local mixlist, sealed = text_of(plan_files.MIXLIST), text_of(plan_files.RULES)
  local rules, last_line = (sealed or ""):match("^(.*\n)(.+)$")
  if (mixlist or sealed) and last_line ~= seal(mixlist or "", rules or "") then
    local foreign = "%s and %s in %s are not as tune wrote them; move them, or choose another folder with -o"
    errors.input(foreign, plan_files.MIXLIST, plan_files.RULES, errors.quote(folder))
  end
  local owner = (rules or ""):match("\n" .. FOR_MODEL .. "([%w_]+)\n")
  if owner and owner ~= model then
    local taken = "%s holds the plan of the model %s; move it, or choose another folder with -o"
    errors.input(taken, errors.quote(folder), errors.quote(owner))
  end
  local calibration = plan_files.calibrates(settings) and text_of(plan_files.CALIBRATION)
  if calibration and not (rules or ""):find(calibration_seal(calibration), 1, true) then
    local edited = "%s in %s is not as tune wrote it; use it with --calibration, move it, "
      .. "or choose another folder with -o"
    errors.input(edited, plan_files.CALIBRATION, errors.quote(folder))
  end
end

---Replaces earlier files only once all the new ones are whole.
---@param place TempFolder
---@param settings Settings
function plan_files.publish(place, settings)
  local folder = settings.folder
  local _ <close> = output_folder.lock(folder, {})
  plan_files.check(settings)
  local incoming, renames = folder .. "/" .. INCOMING, {}
  output_folder.check_written(folder, paths.make_folders(incoming, {}))
  local _ <close> = errors.finally(function()
    files.remove_tree(incoming)
  end)
  for _, name in ipairs(place.paths) do
    local blocks = assert(disk.blocks(place.folder .. "/" .. name))
    local new = incoming .. "/" .. name
    output_folder.check_written(folder, disk.write(new, blocks) or select(2, files.flush(new)))
    list.extend(renames, { new, folder .. "/" .. name })
  end
  output_folder.check_written(folder, select(2, files.rename_all(renames)))
end

return plan_files
