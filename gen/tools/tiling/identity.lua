-- What a tiling file is made for. Users keep these files, so each text here follows from what the user gave,
-- and must stay the same in later releases.
local S = require("ir.size")
local errors = require("base.errors")
local fingerprint = require("source.fingerprint")
local gears = require("read.gears")
local list = require("base.list")
local spellings = require("options.spellings")
local typed = require("read.shapes").typed

local identity = {}

---@alias Identity {target: string, graph: string, shapes: string, precision: string}

identity.KEYS = { "target", "graph", "shapes", "precision" }

local SHORT_HASH = 16

---@param source SourceGraph
---@return string in the form of --input_shape, for each gear
local function describe_shapes(source)
  local texts = list.map(gears.of(source), function(gear)
    local shapes = list.map(gears.graph(source, gear).inputs, function(input)
      return input.name
        .. ":"
        .. table.concat(input.row_stride and S.bounds(input.shape) or list.map(input.shape, typed), ",")
    end)
    return table.concat(shapes, ";")
  end)
  return table.concat(texts, " | ")
end

---@param settings Settings
---@return string
local function describe_precision(settings)
  local precision, spelled = settings.precision, settings.request.schema.spellings
  local words, files = {}, precision.files
  for _, name in ipairs(list.sorted_keys(files)) do
    words[#words + 1] = name .. "=" .. files[name].sha256:sub(1, SHORT_HASH)
  end
  for _, name in ipairs(precision.float16_inputs) do
    words[#words + 1] = spelled.float16_inputs.key .. "=" .. name
  end
  for _, output in ipairs(precision.output_types) do
    local place = output.node and ("%s:%s:"):format(output.node, output.index) or ""
    words[#words + 1] = "output_type=" .. place .. output.dtype
  end
  words[#words + 1] = precision.weight_type and "weight_type=" .. precision.weight_type
  table.sort(words)
  local mode = spellings.released(spelled.precision.declaration, precision.mode)
  return table.concat(list.join({ mode }, words), " ")
end

---@param source SourceGraph as it was imported, before any rewrite
---@param settings Settings
---@param target Target one of theirs
---@return Identity
function identity.of(source, settings, target)
  local function of_each(describe)
    local texts = list.map(source.entries or { { graph = source, settings = settings } }, function(each)
      return (each.name and each.name .. ": " or "") .. describe(each)
    end)
    return errors.valid_utf8(table.concat(texts, "; "))
  end
  return {
    target = target.name,
    graph = of_each(function(each)
      return fingerprint(each.graph)
    end),
    shapes = of_each(function(each)
      return describe_shapes(each.graph)
    end),
    precision = of_each(function(each)
      return describe_precision(each.settings)
    end),
  }
end

return identity
