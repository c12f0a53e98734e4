-- `ingot reproduce`: whether a delivered folder is what its manifest says, and comes out the same again.

local errors = require("base.errors")
local from_model = require("tools.reproduce.from_model")
local from_source = require("tools.reproduce.from_source")
local json = require("base.json")
local layout = require("emit.layout")
local list = require("base.list")
local recorded = require("tools.reproduce.recorded")
local wording = require("base.wording")

---@param settings Settings
---@return table
local function run(settings)
  if settings.from_source and (settings.model or settings.inputs[1]) then
    errors.input("--from_source reads only the output folder; drop --model and --inputs")
  end
  local build = recorded.read(settings.operands[1])
  local found, tools = (settings.from_source and from_source or from_model)(build, settings)
  return {
    folder = build.folder,
    from_source = settings.from_source,
    reproduced = #found == 0,
    files = list.map(list.sorted_keys(build.manifest.files), function(file)
      return layout.placed(build.prefix, file)
    end),
    differences = found,
    tools = tools,
  }
end

---@param difference Difference
---@return string
local function line_of(difference)
  local line = ("  %s %s %s"):format(difference.kind, errors.plain(difference.name), difference.problem)
  if (difference.kind == "tool" or difference.kind == "setting") and difference.actual ~= nil then
    line = ("%s: was %s, is %s"):format(line, json.line(difference.expected), json.line(difference.actual))
  end
  return line .. (difference.remedy and "; " .. difference.remedy or "") .. "\n"
end

---@param result table
---@return string
local function describe(result)
  local folder = errors.plain(result.folder)
  local verdict = not result.reproduced and ("%s is not reproduced:\n"):format(folder)
    or ("Reproduced %s: its %s match the manifest, and %s the same.\n"):format(
      folder,
      wording.count(#result.files, "file"),
      result.from_source and "the binary compiles" or "a rebuild gives"
    )
  return verdict .. table.concat(list.map(list.join(result.differences, result.tools), line_of))
end

---@type Command
return {
  name = "reproduce",
  summary = "Check a build's files, build it again, and compare every hash.",
  operands = { { "MANIFEST", "The manifest.json of a build, its folder, or DIR/NAME." } },
  examples = {
    "ingot reproduce out/manifest.json",
    "ingot reproduce out/manifest.json --model ~/models/resnet18.onnx --inputs plans",
    "ingot reproduce out/manifest.json --from_source",
  },
  run = run,
  describe = describe,
  status = function(result)
    return result.reproduced and 0 or 1
  end,
}
