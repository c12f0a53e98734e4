-- The --dynamic_* flags. Each set of sizes for the -1s of --input_shape is a gear, with code of its own.

local errors = require("base.errors")
local is_later = require("options.sources").is_later
local limits = require("base.limits")
local list = require("base.list")
local parsers = require("options.parsers")
local wording = require("base.wording")

local gears = {}

---@class GearFlags
---@field dynamic_dims integer[][]?
---@field dynamic_batch_size integer[][]?
---@field dynamic_image_size integer[][]?
---@field gears GearSettings? what those three add up to

---@class GearSettings
---@field flag string
---@field parameters string[] what the C API calls the sizes
---@field choices {sizes: integer[], label: string}[] the sizes fill the -1s in turn, over and over

local OPEN = -1
local FLAGS = { "dynamic_dims", "dynamic_batch_size", "dynamic_image_size" }

---@param sizes integer[]
---@return string
local function label_of(sizes)
  return table.concat(sizes, ",")
end

---@param between string the characters that part one gear from the next
---@param example string
---@param count integer? of the sizes in each gear
---@return Parser
local function parser(between, example, count)
  local parse_size = parsers.count(limits.gear_size)
  return function(text)
    local found, is_seen = {}, {}
    for part in text:gmatch("%s*([^%s" .. between .. "][^" .. between .. "]*)") do
      local sizes = list.map(parsers.slots(part), parse_size)
      local wanted, label = count or #(found[1] or sizes), label_of(sizes)
      if #sizes ~= wanted then
        local uneven = "%q does not have %s; write for example %s"
        errors.input(uneven, part, wording.count(wanted, "size"), example)
      elseif is_seen[label] then
        errors.input("%s is given twice; keep one", label)
      end
      found[#found + 1], is_seen[label] = sizes, true
    end
    if #found == 0 or #found > limits.gears then
      errors.input("give 1 to %d choices, as in %s", limits.gears, example)
    end
    return found
  end
end

---@param choices integer[][]
---@return string
local function as_text(choices)
  return table.concat(list.map(choices, label_of), ";")
end

---@type Setting[]
gears.declarations = {
  {
    name = "dynamic_dims",
    argument = "SIZES",
    help = 'The sizes that the -1s of --input_shape may have: one for all, as in "32;64", '
      .. 'or one for each, as in "1,32;4,64".',
    parse = parser(";", '"32;64" or "1,32;4,64"'),
  },
  {
    name = "dynamic_batch_size",
    argument = "SIZES",
    help = "The same for one -1 in each input, as in 1,4,8.",
    parse = parser(",;", "1,4,8", 1),
  },
  {
    name = "dynamic_image_size",
    argument = "SIZES",
    help = 'The same for a height and a width in each input, as in "240,320;480,640".',
    parse = parser(";", '"240,320;480,640"', 2),
  },
}

for _, declaration in ipairs(gears.declarations) do
  declaration.record, declaration.decides_graph, declaration.in_reference = as_text, true, false
end

---@param entry {shape: GivenSize[]}
---@return integer
local function open_count(entry)
  return #list.common(entry.shape, { OPEN })
end

---@param name string the flag's
---@param count integer of the sizes in a gear
---@param entries {name: string, shape: GivenSize[]}[] of --input_shape
local function check_counts(name, count, entries)
  local total = 0
  for _, entry in ipairs(entries) do
    local own = open_count(entry)
    total = total + own
    if name ~= "dynamic_dims" and own > 0 and own ~= count then
      local misfit =
        "--%s fills %d of an input's sizes, but --input_shape has %d of -1 for %q; use --dynamic_dims"
      errors.input(misfit, name, count, own, entry.name)
    end
  end
  if total == 0 then
    local example = name == "dynamic_image_size" and "x:1,3,-1,-1" or "x:-1,80"
    errors.input('--%s has nothing to fill; mark the sizes with -1, as in --input_shape "%s"', name, example)
  elseif name == "dynamic_dims" and count ~= 1 and count ~= total then
    local misfit = "--dynamic_dims gives %d sizes at a time, but --input_shape has %d of -1; "
      .. "give one for each, or one for all"
    errors.input(misfit, count, total)
  end
end

---@param name string the flag's
---@param count integer
---@return string[]
local function parameter_names(name, count)
  local named = { dynamic_batch_size = { "batch" }, dynamic_image_size = { "height", "width" } }
  return named[name]
    or list.map(list.range(0, count - 1), function(place)
      return count == 1 and "size" or "size_" .. place
    end)
end

---The flag from the latest source counts, unless a still later --input_shape leaves it no -1.
---@param settings Settings
---@param record SettingsRecord which loses the flags that do not count
---@param is_open boolean
---@return string? name
local function chosen_flag(settings, record, is_open)
  local given = list.filter(FLAGS, function(name)
    return settings[name] ~= nil
  end)
  local latest = list.filter(given, function(name)
    local source = record[name].source
    return (is_open or not is_later(record.input_shape.source, source))
      and not list.find(given, function(other)
        return is_later(record[other].source, source)
      end)
  end)
  if latest[2] then
    errors.input("--%s and --%s both fill the -1s of --input_shape; keep one", latest[1], latest[2])
  end
  for _, name in ipairs(list.without(given, latest)) do
    record[name] = nil
  end
  return latest[1]
end

---@param settings Settings
---@param record SettingsRecord
---@return GearSettings?
function gears.combine(settings, record)
  local open = list.find(settings.input_shape, function(entry)
    return open_count(entry) > 0
  end)
  local name = chosen_flag(settings, record, open ~= nil)
  if not name then
    local unfilled = "--input_shape has -1 for %q; give a size, or list the choices with "
      .. "--dynamic_dims, --dynamic_batch_size or --dynamic_image_size, or give a range such as 1..512"
    return open and errors.input(unfilled, open.name)
  end
  local count = #settings[name][1]
  check_counts(name, count, settings.input_shape)
  return {
    flag = "--" .. name,
    parameters = parameter_names(name, count),
    choices = list.map(settings[name], function(sizes)
      return { sizes = sizes, label = label_of(sizes) }
    end),
  }
end

---@generic T: { sizes: integer[] }
---@param choices T[]
---@return T the last of those with the most elements
function gears.largest(choices)
  local best, most = nil, 0
  for _, choice in ipairs(choices) do
    local volume = list.product(list.join({ 1.0 }, choice.sizes)) -- as a float, which cannot wrap round
    best, most = volume >= most and choice or best, math.max(volume, most)
  end
  return best
end

return gears
