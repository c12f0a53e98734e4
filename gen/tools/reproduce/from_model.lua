-- Builds again from the inputs and the settings that a manifest records, and compares the outcome.

local compiler = require("tools.reproduce.compiler")
local differences = require("tools.reproduce.differences")
local disk = require("base.disk")
local errors = require("base.errors")
local host = require("host")
local inputs = require("tools.reproduce.inputs")
local json = require("base.json")
local layout = require("emit.layout")
local list = require("base.list")
local outputs = require("build.outputs")
local public_words = require("options.public_words")
local recorded = require("tools.reproduce.recorded")
local replay = require("tools.reproduce.replay")
local resolver = require("options.settings")
local source = require("build.source")
local temp_folder = require("build.temp_folder")
local tiling = require("tools.tiling")
local wording = require("base.wording")

local COMPARED_APART = { "settings", "files", "tools" }

---@param schema Schema
---@param record SettingsRecord
---@return table<string, any> values of the settings that a replay must arrive at
local function values_of(schema, record)
  local values, apart = {}, { "cc", "cflags", schema.spellings.measure_tilings.key }
  for _, name in ipairs(list.without(list.sorted_keys(record), apart)) do
    values[name] = record[name].value
  end
  return values
end

---@param expected any
---@param actual any
---@return boolean whether `actual` says the same, if perhaps with more fields
local function agrees(expected, actual)
  if type(expected) ~= "table" or type(actual) ~= "table" then
    return json.same(expected, actual)
  end
  for key, item in pairs(expected) do
    if not agrees(item, actual[key]) then
      return false
    end
  end
  return #expected == #actual
end

---@param build RecordedBuild
---@param rebuilt table the new manifest
---@param replayed Settings
---@return Difference[]
local function compare(build, rebuilt, replayed)
  local manifest, record = build.manifest, build.manifest.settings
  -- With another compiler or other flags, the user has asked for another command.
  local is_replaced = not (
    agrees(record.cc.value, public_words.command(replayed.cc))
    and agrees(record.cflags.value, public_words.flags(replayed.cflags))
  )
  local apart = list.join(COMPARED_APART, is_replaced and layout.COMMANDS or {})
  local found = differences.by_key("rebuilt file", manifest.files, rebuilt.files)
  for _, path in ipairs(list.sorted_keys(rebuilt.files)) do
    local unlisted = not manifest.files[path] and disk.hash(recorded.place(build, path))
    found[#found + 1] = unlisted and differences.of("rebuilt file", path, unlisted, rebuilt.files[path])
      or nil
  end
  for _, key in ipairs(list.without(list.sorted_keys(manifest), apart)) do
    if not agrees(manifest[key], rebuilt[key]) then
      found[#found + 1] = { kind = "manifest field", name = key, problem = "differs" }
    end
  end
  return found
end

---@param build RecordedBuild
---@param settings Settings of `reproduce`
---@return GivenSettings given all but the files
local function command_line(build, settings)
  local given = recorded.trusting(build.path, replay.given, settings.request.schema, build.manifest)
  -- Without a compile step, the compiler is only text in the manifest.
  local record = build.manifest.settings
  local is_text = (record.no_compile or {}).value == true
  local chosen = is_text and { cc = record.cc.value, cflags = record.cflags.value }
    or compiler.choose(build, settings)
  if is_text and (settings.request.given.cc or settings.request.given.cflags) then
    errors.warning("the build had --no_compile, so --cc and --cflags have no effect")
  end
  given.no_compile = is_text or nil
  given.cc, given.cflags = { wording.command(chosen.cc) }, { wording.command(chosen.cflags) }
  given.log, given.measure_tilings = { settings.log }, { "false" }
  return given
end

---@param expected table<string, string> versions by tool
---@param actual table<string, string>
---@return Difference[]
local function compare_tools(expected, actual)
  local found = differences.by_key("tool", expected, actual)
  for _, difference in ipairs(found) do
    difference.remedy = difference.name == "ingot" and "use that version, or --from_source" or nil
  end
  return found
end

---@param build RecordedBuild
---@param settings Settings of `reproduce`
---@return Difference[] differences
---@return Difference[] tools that differ, which is no failure in itself
return function(build, settings)
  local schema, manifest, given = settings.request.schema, build.manifest, command_line(build, settings)
  local found = differences.of_delivery(build)
  local temp <close> = temp_folder.open()
  local model_path, wrong_inputs = inputs.find(build, settings, temp, given)
  if wrong_inputs[1] then
    return list.join(found, wrong_inputs), {}
  end
  local replayed, record =
    errors.in_file(build.path, errors.quietly, resolver.resolve, schema, "build", model_path, given)
  record.graph = record.graph and manifest.settings.graph -- its file may have been renamed
  local wrong_settings =
    differences.by_key("setting", values_of(schema, manifest.settings), values_of(schema, record))
  if wrong_settings[1] then
    return list.join(found, wrong_settings),
      compare_tools({ ingot = manifest.tools.ingot }, { ingot = host.version })
  end
  local model = errors.quietly(source.read, replayed)
  model.file.file = manifest.sources.model.file
  if model.description then
    model.description.file = manifest.sources.description.file
  end
  local rebuilt = errors.quietly(function()
    source.refuse_problems(model, replayed)
    return outputs.write(temp, model, replayed, manifest.settings, tiling.plan(model.graph, replayed))
  end)
  return list.join(found, compare(build, rebuilt, replayed)), compare_tools(manifest.tools, rebuilt.tools)
end
