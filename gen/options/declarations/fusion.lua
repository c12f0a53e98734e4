-- The settings of fusion, tiling and run-time extents, and the FusionSettings that they add up to.

local errors = require("base.errors")
local is_later = require("options.sources").is_later
local list = require("base.list")
local parsers = require("options.parsers")
local paths = require("base.paths")

local fusion = {}

---@class FusionFlags
---@field fusion FusionSettings
---@field measure_tilings boolean
---@field tiling string? the path of a tiling.json
---@field runtime_extents boolean
---@field prefers_extents boolean the user has asked for them, so that they come before a long unrolling
---@field max_extent {name: string, size: integer}[]
---@field disable_rewrite string[]

---@class FusionSettings
---@field is_on boolean
---@field reduce boolean
---@field concat boolean
---@field always_round string[]
---@field recomputation_threshold integer
---@field max_fusion_size integer

local KINDS = { "reduce", "concat" }
local TIMING_COMMANDS = { "build", "ab" }
local NEEDING_FUSION =
  { "fuse", "no_fuse", "always_round", "recomputation_threshold", "max_fusion_size", "measure_tilings" }
local LARGEST_UINT64, LARGEST_IN_JSON = "18446744073709551615", 1 << 53

---@param text string
---@return integer|string size its digits, where a JSON number would round it
local function parse_uint64(text)
  local digits = text:match("^%s*0*(%d+)%s*$")
  if not digits or #digits > #LARGEST_UINT64 or #digits == #LARGEST_UINT64 and digits > LARGEST_UINT64 then
    errors.input("%q is not a whole number from 0 to %s", text, LARGEST_UINT64)
  end
  local size = tonumber(digits)
  return size <= LARGEST_IN_JSON and math.tointeger(size) or digits
end

---@param on Request
---@param off Request
function fusion.refuse_common_kind(on, off)
  local kind = list.common(on.value, off.value)[1]
  if kind then
    errors.input(
      "the pass %s is in both %s and %s; keep it in one",
      kind,
      on.spelling.flag,
      off.spelling.flag
    )
  end
end

---The later source's list takes its kinds off the other. Within a source, a flag beats a string of flags.
---@param _ string[]
---@param values table
---@param origins Origins
---@return string[]
local function settle_kinds(_, values, origins)
  for own, other in pairs({ fuse = origins.no_fuse, no_fuse = origins.fuse }) do
    local mine = origins[own]
    local wins = is_later(mine.source, other.source)
      or mine.source == other.source and other.via and not mine.via
    local left = list.without(other.value, wins and mine.value or {})
    if #left < #other.value then
      other.value, other.source = left, mine.source
    end
  end
  fusion.refuse_common_kind(origins.fuse, origins.no_fuse)
  values.fuse = origins.fuse.value
  return origins.no_fuse.value
end

---@param vocabulary Vocabulary
---@return Setting[]
function fusion.declarations(vocabulary)
  local parse_kinds = parsers.list_of(parsers.one_of(KINDS))
  local controls = {
    {
      name = "fusion",
      argument = "CHOICE",
      help = "Whether to join elementwise and broadcast nodes into one loop: true, false. Default: true.",
      parse = parsers.boolean,
      is_bare = true,
      default = true,
      in_reference = { "false" },
    },
    {
      name = "fuse",
      argument = "KINDS",
      help = "More kinds of fusion, with commas between: reduce, concat. Default: both.",
      parse = parse_kinds,
      default = KINDS,
    },
    {
      name = "no_fuse",
      argument = "KINDS",
      help = "Kinds of fusion to turn off: reduce, concat.",
      parse = parse_kinds,
      default = {},
      resolve = settle_kinds,
    },
    {
      name = "always_round",
      argument = "TYPES",
      help = "Operators, or all. A fused group of only these rounds after each node, not just at stores.",
      parse = parsers.list_of(vocabulary.parse_operator),
      default = {},
    },
    {
      name = "recomputation_threshold",
      argument = "N",
      help = "A node with more consuming edges than this is stored, not recomputed: 0 to 255. Default: 1.",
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
      name = "measure_tilings",
      argument = "CHOICE",
      help = "Whether to time the heavy kernels' tilings on this machine, and keep the best: true, false.",
      parse = parsers.boolean,
      is_bare = true,
      default = false,
      only = TIMING_COMMANDS,
    },
    {
      name = "runtime_extents",
      argument = "CHOICE",
      help = "Whether a shape may depend on the data: true, false.",
      parse = parsers.boolean,
      is_bare = true,
      default = true,
      decides_graph = true,
      in_reference = { "true" }, -- a rewrite that --exact turns off may be all that keeps the build static
    },
  }
  for _, control in ipairs(controls) do
    -- A string of flags from the environment hides the description's.
    control.is_pinned, control.in_reference = true, control.in_reference or false
  end
  return list.join(controls, {
    {
      name = "max_extent",
      argument = "NODE=N",
      help = "The bound on a size that a node takes from the data, in place of what follows from the graph.",
      parse = parsers.named_size("NODE=N", "range1=1000"),
      show = parsers.show_named_size,
      repeats = true,
      decides_graph = true,
    },
    {
      name = "tiling",
      argument = "FILE",
      help = "Take the tilings from the tiling.json that --measure_tilings wrote, and measure nothing.",
      parse = parsers.file,
      only = { "build", "verify", "ab" },
      record = paths.base_name,
      in_reference = false,
    },
    {
      name = "disable_rewrite",
      argument = "NAMES",
      help = ("Slow-path rules to turn off, with commas between: %s."):format(
        table.concat(vocabulary.rewrites, ", ")
      ),
      parse = parsers.list_of(parsers.one_of(vocabulary.rewrites)),
      repeats = true,
    },
  })
end

---@param origins Origins
local function report_void(origins)
  local void = {}
  for _, origin in ipairs(list.pick(origins, NEEDING_FUSION)) do
    void[#void + 1] = origin.text and not origin.is_implied and origin.spelling.flag or nil
  end
  if void[1] then
    local warning = "automatic fusion is off, so %s %s no effect; add --fusion=true"
    errors.warning(warning, table.concat(void, ", "), void[2] and "have" or "has")
  end
end

---@param values table of the settings, each by itself
---@param origins Origins
---@return FusionSettings
---@return boolean whether tilings are measured
function fusion.combine(values, origins)
  local is_on, size, measures =
    values.fusion, values.max_fusion_size, values.fusion and values.measure_tilings
  local measuring = origins.measure_tilings.spelling.flag
  if not is_on then
    report_void(origins)
  end
  if measures and values.tiling then
    errors.input("--tiling gives the tilings that %s would measure; keep one", measuring)
  elseif values.max_extent[1] and not values.runtime_extents then
    local forbidden = "--max_extent bounds a shape that depends on data, which %s=false forbids; drop one"
    errors.input(forbidden, origins.runtime_extents.spelling.flag)
  elseif measures and not list.index_of(TIMING_COMMANDS, values.command) then
    local idle = "`ingot %s` times no tilings, so %s has no effect; no result depends on them"
    errors.notice(idle, values.command, measuring)
    measures = false
  end
  local combined = {
    is_on = is_on,
    reduce = is_on and list.index_of(values.fuse, "reduce") ~= nil,
    concat = is_on and list.index_of(values.fuse, "concat") ~= nil,
    always_round = values.always_round,
    recomputation_threshold = values.recomputation_threshold,
    max_fusion_size = type(size) == "string" and math.maxinteger or size,
  }
  return combined, measures
end

return fusion
