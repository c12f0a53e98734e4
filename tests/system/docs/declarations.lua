-- Prints the generator's declarations as JSON, for tables.py. It needs no build.
-- usage, from the root: lua5.4 tests/system/docs/declarations.lua SCRIPT...   (every one under gen/)

package.path = "gen/?.lua;gen/?/init.lua"
-- Declaring needs only the C host's embedded files, so its empty type declarations stand in for the rest.
table.insert(package.searchers, 2, function(name)
  return loadfile("gen/host/meta/" .. name:gsub("^host%.", "") .. ".lua")
end)
local host = require("host")
function host.embedded_paths()
  return { table.unpack(arg) }
end
function host.embedded(path)
  local file <close> = io.open(path)
  return file and file:read("a")
end

local atc = require("options.aliases.atc")
local autofuse = require("options.aliases.autofuse")
local errors = require("base.errors")
local knobs = require("cli.knobs")
local limits = require("base.limits")
local list = require("base.list")
local operators = require("source.precision.operators")
local registry = require("ops.registry")
local schema = require("cli.schema")
local settings = require("options.settings")
local spellings = require("options.spellings")

local OF_ATC = list.names(list.join(autofuse.declarations, atc.declarations))

---@param value any
---@return string JSON, in which a function is null and an empty table an object
local function encoded(value)
  if type(value) == "table" and (value[1] ~= nil) then
    return "[" .. table.concat(list.map(value, encoded), ",") .. "]"
  elseif type(value) == "table" then
    local members = list.map(list.sorted_keys(value), function(key)
      return encoded(key) .. ":" .. encoded(value[key])
    end)
    return "{" .. table.concat(members, ",") .. "}"
  elseif type(value) == "string" then
    return '"' .. value:gsub("%s+", " "):gsub('["\\]', "\\%0") .. '"'
  end
  return type(value) == "function" and "null" or tostring(value)
end

---A parser is a function, so only its complaint tells what it takes.
---@param parse Parser
---@return string? complaint unless it takes any text, or its value is more than one item
local function complaint_of(parse)
  local is_taken, failure = pcall(parse, "?")
  local message = not is_taken and failure.message or ""
  local example = message:match("use one of ([^,]+)") or message:match("whole number from (%d+)")
  local is_whole, value = pcall(parse, example)
  return example and is_whole and type(value) ~= "table" and message or nil
end

---@param declaration Setting
---@return table
local function setting_entry(declaration)
  local entry = {
    flag = declaration.spellings[1].flag,
    help_with_aliases = spellings.help(declaration),
    is_of_atc = list.index_of(OF_ATC, declaration.name) ~= nil,
    is_described = schema.is_described(declaration) and schema.applies(declaration, "build"),
  }
  entry.complaint = entry.is_described and declaration.parse and complaint_of(declaration.parse) or nil
  for _, key in ipairs({ "name", "help", "argument", "repeats", "only" }) do
    entry[key] = declaration[key]
  end
  return entry
end

local built_in, precision = operators.new({}, {}), {}
for name, operator in pairs(registry.onnx.operators) do
  local abilities = built_in:abilities(operator, {})
  precision[name] = { list = abilities.list, is_cube = abilities.is_cube }
end

local domains = {}
for name, domain in pairs(registry.domains) do
  domains[name] = name ~= "" and name ~= registry.INTERNAL and domain or nil
end

print(encoded({
  registry = registry.onnx,
  other_domains = domains,
  settings = list.map(schema.settings, setting_entry),
  knobs = errors.quietly(
    knobs.run,
    settings.resolve(schema, "knobs", nil, { ignore_env = true, target = { "avx2" } })
  ).knobs,
  precision = precision,
  limits = limits,
  aliases = list.map(
    list.filter(list.pick(schema.spellings, list.sorted_keys(schema.spellings)), function(spelling)
      return spelling.of
    end),
    function(alias)
      return { name = alias.name, of = alias.of, values = alias.values }
    end
  ),
}))
