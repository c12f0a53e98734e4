-- Turns a command line with --all into one for each configuration.

local descriptions = require("options.description")
local errors = require("base.errors")
local list = require("base.list")

local all = {}

-- The settings that the single builds do not get as they are.
local OWN = { "all", "jobs", "model", "folder", "output", "json" }

---@param declarations SettingDeclaration[]
---@param given GivenSettings
---@return string[]
local function shared_words(declarations, given)
  local words = { "build", "--json" }
  for _, declaration in ipairs(declarations) do
    local texts = not list.index_of(OWN, declaration.name) and given[declaration.name]
    words[#words + 1] = texts == true and "--" .. declaration.name or nil
    for _, text in ipairs(type(texts) == "table" and texts or {}) do
      words[#words + 1] = ("--%s=%s"):format(declaration.name, text)
    end
  end
  return words
end

---@param declarations SettingDeclaration[]
---@param given GivenSettings
---@param values Settings as parsed, and not resolved
---@return {name: string, words: string[]}[]
function all.builds(declarations, given, values)
  local description, output = values.description, values.output
  if not description then
    return errors.input(
      "--all: an ONNX file has no configurations; name a JSON description, or drop the flag"
    )
  elseif values.config then
    errors.input("--all: --config chooses one configuration; keep one of the flags")
  elseif values.depfile then
    errors.input("--all: --depfile describes one build; make a rule for each --config, or drop --depfile")
  elseif output and (values.folder or values.name) then
    errors.input("--output gives the folder and the name too; keep it, or -o and --name")
  end
  local folder, names = values.folder or output and output.folder, description.configuration_names
  return list.map(#names > 0 and names or { descriptions.UNNAMED }, function(name)
    local words =
      list.extend(shared_words(declarations, given), { "--model=" .. description.path, "--config=" .. name })
    words[#words + 1] = output and "--name=" .. output.name or nil
    words[#words + 1] = folder and ("-o=%s/%s"):format(folder:gsub("/+$", ""), name) or nil
    return { name = name, words = words }
  end)
end

return all
