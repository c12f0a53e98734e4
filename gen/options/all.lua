-- Turns a command line with --all into one for each configuration.

local descriptions = require("options.description")
local errors = require("base.errors")
local list = require("base.list")

local all = {}

-- The settings that the single builds do not get as they are.
local OWN = { "all", "jobs", "model", "name", "folder", "output", "json" }

---@param values Settings as parsed, and not resolved
---@return {name: string, words: string[]}[]
function all.builds(values)
  local description, folder = values.description, values.folder
  if not description then
    return errors.input(
      "--all: an ONNX file has no configurations; name a JSON description, or drop the flag"
    )
  elseif values.config then
    errors.input("--all: --config chooses one configuration; keep one of the flags")
  elseif values.depfile then
    errors.input("--all: --depfile describes one build; make a rule for each --config, or drop --depfile")
  end
  local shared, names =
    values.request.schema:build_words(values.request.given, OWN), description.configuration_names
  return list.map(#names > 0 and names or { descriptions.UNNAMED }, function(name)
    local own = { "--model=" .. description.path, "--config=" .. name }
    local words = list.join({ "build", "--json" }, shared, own)
    words[#words + 1] = values.name and "--name=" .. values.name
    words[#words + 1] = folder and ("-o=%s/%s"):format(folder:gsub("/+$", ""), name)
    return { name = name, words = words }
  end)
end

return all
