-- The eight controls of automatic fusion: the string that holds them, the flag of each, and the
-- FusionSettings that they add up to.

local blacklist = require("source.precision.blacklist")
local errors = require("base.errors")
local is_later = require("options.sources").is_later
local list = require("base.list")
local parsers = require("options.parsers")
local wording = require("base.wording")

local autofuse = {}

---With automatic fusion off, only `partitions` can be true.
---@class FusionSettings
---@field is_on boolean
---@field reduce boolean
---@field concat boolean
---@field always_round string[]
---@field recomputation_threshold integer
---@field max_fusion_size integer
---@field pgo boolean
---@field partitions boolean

local PASSES = { "reduce", "concat" }
local ENABLE, DISABLE = "autofuse_enable_pass", "autofuse_disable_pass"
local PGO, PARTITIONS = "autofuse_enable_pgo", "experimental_enable_jit_executor_v2"
local TIMING_COMMANDS = { "build", "ab" }

-- What stands in for the string when nobody gives one, because a plain build should be fast.
local BUILT_IN = { enable_autofuse = true, [ENABLE] = PASSES }

local LARGEST_UINT64, LARGEST_IN_JSON = "18446744073709551615", 1 << 53

---@param text string
---@return integer|string size its digits, where a JSON number would round it
local function parse_uint64(text)
  local digits = text:match("^%s*0*(%d+)%s*$")
  if not digits or #digits > #LARGEST_UINT64 or #digits == #LARGEST_UINT64 and digits > LARGEST_UINT64 then
    errors.input("%s is not a whole number from 0 to %s", errors.quote(text), LARGEST_UINT64)
  end
  local size = tonumber(digits)
  return size <= LARGEST_IN_JSON and math.tointeger(size) or digits
end

local parse_passes = parsers.list_of(function(text)
  return parsers.one_of(PASSES)(text:lower())
end)

---@type SettingDeclaration[]
local items = {
  {
    name = "enable_autofuse",
    argument = "CHOICE",
    help = "Whether to join elementwise and broadcast nodes into one loop: true, false.",
    parse = parsers.boolean,
    bare = "true",
    default = false,
  },
  {
    name = ENABLE,
    argument = "PASSES",
    help = "More kinds of fusion, with commas between: reduce, concat.",
    parse = parse_passes,
    default = {},
  },
  {
    name = DISABLE,
    argument = "PASSES",
    help = "Kinds of fusion to turn off: reduce, concat.",
    parse = parse_passes,
    default = {},
  },
  {
    name = "autofuse_enhance_precision_blacklist",
    argument = "TYPES",
    help = "Operators, or all. A fused group of only these rounds after every node, not just at its stores.",
    parse = parsers.list_of(blacklist.parse_name),
    default = {},
  },
  {
    name = "recomputation_threshold",
    argument = "N",
    help = "A node with more consuming edges than this is stored, and not recomputed: 0 to 255. Default: 1.",
    parse = parsers.count(255, 0),
    default = 1,
  },
  {
    name = "max_fusion_size",
    argument = "N",
    help = "The most nodes in a fused group; 0 means no fusion. Default: 64.",
    parse = parse_uint64,
    default = 64,
  },
  {
    name = PGO,
    argument = "CHOICE",
    help = "Whether to time the heavy kernels' tilings on this machine, and keep the best: true, false.",
    parse = parsers.boolean,
    bare = "true",
    default = false,
    only = TIMING_COMMANDS,
  },
  {
    name = PARTITIONS,
    argument = "CHOICE",
    help = "Whether to partition the graph where a shape depends on data: true, false.",
    parse = parsers.boolean,
    bare = "true",
    default = false,
  },
}

local keys = list.names(items)

---@param enabled string[]
---@param disabled string[]
local function refuse_common_pass(enabled, disabled)
  for _, pass in ipairs(enabled) do
    if list.index_of(disabled, pass) then
      errors.input("the pass %s is in both --%s and --%s; keep it in one", pass, ENABLE, DISABLE)
    end
  end
end

---@param text string
---@return table<string, any> values of the items that it holds
local function parse_string(text)
  -- No value has a quote or a space, so those that a shell or a person left in mean nothing.
  local tidy = text:gsub("['\"]", ""):gsub("%s*([=,])%s*", "%1"):gsub("([=,])(%-%-)", "%1 %2")
  local values = {}
  for word in tidy:gmatch("[^;%s]+") do
    local spelt, equals, value = word:match("^%-*([^=]*)(=?)(.*)$")
    local key = spelt:lower():gsub("%-", "_")
    local item = items[list.index_of(keys, key)]
    if not item then
      local unknown = "%s is not a key%s; use --KEY=VALUE with one of %s"
      errors.input(unknown, errors.quote(spelt), wording.suggestion(key, keys), table.concat(keys, ", "))
    elseif equals == "" and not item.bare then
      errors.input("--%s has no value; write --%s=%s", key, key, item.argument)
    end
    values[key] = errors.within("--" .. key, item.parse, equals == "" and item.bare or value)
  end
  refuse_common_pass(values[ENABLE] or {}, values[DISABLE] or {})
  return values
end

---An item's own flag wins over the string, unless that comes from a later source and has the item.
---@param key string
---@return Resolver
local function flag_or_string(key)
  return function(value, earlier, sources)
    local given = earlier.autofuse_flags or BUILT_IN
    local is_overruled = given[key] ~= nil and is_later(sources.autofuse_flags, sources[key])
    if sources[key] ~= "default" and not is_overruled then
      return value
    elseif given[key] ~= nil then
      return given[key], sources.autofuse_flags
    end
    -- A string that leaves out a built-in item has changed it too.
    return value, BUILT_IN[key] and sources.autofuse_flags
  end
end

---@type SettingDeclaration[]
autofuse.declarations = {
  {
    name = "autofuse_flags",
    argument = "ITEMS",
    help = "The flags of automatic fusion in one string, with semicolons or spaces between. "
      .. 'Default: $AUTOFUSE_FLAGS, or else "--enable_autofuse=true;--autofuse_enable_pass=reduce,concat".',
    parse = parse_string,
    variable = "AUTOFUSE_FLAGS",
    described = true,
    record = false,
  },
}

for _, item in ipairs(items) do
  item.resolve = flag_or_string(item.name)
  table.insert(autofuse.declarations, item)
end

---The list from the later source takes its passes off the other. Within a source, a flag beats the string.
---@param record SettingsRecord
---@param flags Sources
local function settle_passes(record, flags)
  for own, other in pairs({ [ENABLE] = DISABLE, [DISABLE] = ENABLE }) do
    local source, other_source = record[own].source, record[other].source
    local wins = is_later(source, other_source)
      or source == other_source and flags[own] == source and flags[other] ~= source
    local left = list.without(record[other].value, wins and record[own].value or {})
    if #left < #record[other].value then
      record[other] = { value = left, source = source }
    end
  end
  refuse_common_pass(record[ENABLE].value, record[DISABLE].value)
end

---@param settings Settings
---@param flags Sources
local function report_void_items(settings, flags)
  local void = list.filter(list.without(keys, { "enable_autofuse", PARTITIONS }), function(key)
    return flags[key] ~= "default" or (settings.autofuse_flags or {})[key] ~= nil
  end)
  if #void > 0 then
    errors.warning(
      "automatic fusion is off, so --%s %s no effect; add --enable_autofuse=true",
      table.concat(void, ", --"),
      #void == 1 and "has" or "have"
    )
  end
end

---@param settings Settings
---@param record SettingsRecord whose two lists of passes this brings to agree
---@param flags Sources of the items' own flags
---@param command string
---@return FusionSettings
function autofuse.combine(settings, record, flags, command)
  settle_passes(record, flags)
  local is_on, size = record.enable_autofuse.value, record.max_fusion_size.value
  local pgo, partitions = is_on and record[PGO].value, record[PARTITIONS].value
  if not is_on then
    report_void_items(settings, flags)
  end
  if pgo and partitions then
    errors.input("--%s needs a static graph, so it cannot be combined with --%s; drop one", PGO, PARTITIONS)
  elseif pgo and settings.tiling then
    errors.input("--tiling gives the tilings that --%s would measure; keep one", PGO)
  elseif settings.max_extent[1] and not partitions then
    errors.input("--max_extent bounds a shape that depends on data; add --%s=true, or drop it", PARTITIONS)
  elseif pgo and not list.index_of(TIMING_COMMANDS, command) then
    errors.notice(
      "`ingot %s` times no tilings, so --%s has no effect; no result depends on them",
      command,
      PGO
    )
    pgo = false
  end
  return {
    is_on = is_on,
    reduce = is_on and list.index_of(record[ENABLE].value, "reduce") ~= nil,
    concat = is_on and list.index_of(record[ENABLE].value, "concat") ~= nil,
    always_round = record.autofuse_enhance_precision_blacklist.value,
    recomputation_threshold = record.recomputation_threshold.value,
    max_fusion_size = type(size) == "string" and math.maxinteger or size,
    pgo = pgo,
    partitions = partitions,
  }
end

return autofuse
