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
plan_files.MODES = { float16 = "mixed_float16", bfloat16 = "mixed_bfloat16", hifloat8 = "mixed_hifloat8" }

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
    votes[site.operator] = (votes[site.operator] or 0) + (plan[site.unit] == dtype and weight or -weight)
  end
  for _, operator in ipairs(list.filter(list.sorted_keys(votes), names.kind)) do
    local name = votes[operator] > 0 and "white-list" or "black-list"
    lists[name] = lists[name] or { ["to-add"] = {} }
    table.insert(lists[name]["to-add"], operator)
  end
  return json.encode(lists)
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
      return (listed[side][place] or site.facts[side][place].dtype)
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
      precision = { plan_files.MODES[settings.to] },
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
---@return integer rules
function plan_files.write(place, graph, settings, sites, plan)
  local mixlist = mixlist_text(sites, plan, settings.to)
  place:write(plan_files.MIXLIST, mixlist)
  place:write(plan_files.RULES, HEADING)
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
    local rules = heading .. FOR_MODEL .. settings.name .. "\n" .. table.concat(lines)
    return rules .. seal(mixlist, rules)
  end)
  return #lines
end

---Refuses, before any long work, to replace anything but the files of an earlier run for this model.
---@param folder string
---@param model string its name
function plan_files.check(folder, model)
  local texts, found = {}, nil
  for index, name in ipairs({ plan_files.MIXLIST, plan_files.RULES }) do
    local path = folder .. "/" .. name
    local contents = files.status(path) and errors.in_file(path, paths.map_input, path)
    texts[index], found = contents and contents:bytes() or "", contents and path or found
  end
  local rules, last_line = texts[2]:match("^(.*\n)(.+)$")
  if found and last_line ~= seal(texts[1], rules or "") then
    local foreign = "%s and %s in %s are not as tune wrote them; move them, or choose another folder with -o"
    errors.input(foreign, plan_files.MIXLIST, plan_files.RULES, errors.quote(folder))
  end
  local owner = texts[2]:match("\n" .. FOR_MODEL .. "([%w_]+)\n")
  if owner and owner ~= model then
    local taken = "%s holds the plan of the model %s; move it, or choose another folder with -o"
    errors.input(taken, errors.quote(folder), errors.quote(owner))
  end
end

---Replaces earlier files only once both new ones are whole.
---@param place TempFolder
---@param folder string
---@param model string its name
function plan_files.publish(place, folder, model)
  local _ <close> = output_folder.lock(folder, {})
  plan_files.check(folder, model)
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
