-- Ascend's names for the controls of fusion, and AUTOFUSE_FLAGS, the string that holds several.

local errors = require("base.errors")
local fusion = require("options.declarations.fusion")
local list = require("base.list")
local wording = require("base.wording")

local autofuse = {}

---@type Alias[]
autofuse.aliases = {
  { name = "enable_autofuse", of = "fusion" },
  { name = "autofuse_enable_pass", of = "fuse" },
  { name = "autofuse_disable_pass", of = "no_fuse" },
  { name = "autofuse_enhance_precision_blacklist", of = "always_round" },
  { name = "autofuse_enable_pgo", of = "measure_tilings" },
  { name = "experimental_enable_jit_executor_v2", of = "runtime_extents" },
}

local KEYS = list.join(list.names(autofuse.aliases), { "recomputation_threshold", "max_fusion_size" })

-- A string has Ascend's defaults, where a build without one fuses all that it can.
local LEFT_OUT = { { "fusion", "false" }, { "fuse", "" } }

---@param word string one item
---@param whole Request for the string
---@param schema Schema
---@return Request
local function read_item(word, whole, schema)
  local spelt, equals, text = word:match("^%-*([^=]*)(=?)(.*)$")
  local key = spelt:lower():gsub("%-", "_")
  local spelling = schema.spellings[key]
  if not (spelling and list.index_of(KEYS, spelling.key)) then
    local unknown = "%q is not a key%s; use --KEY=VALUE with one of %s"
    errors.input(unknown, spelt, wording.suggestion(key, KEYS), table.concat(KEYS, ", "))
  elseif equals == "" and not spelling.declaration.is_bare then
    errors.input("--%s has no value; write --%s=%s", key, key, spelling.declaration.argument)
  end
  local item =
    errors.within(spelling.flag, spelling.request, spelling, equals == "" and "true" or text, whole)
  item.via = whole.name
  return item
end

---@param whole Request
---@param schema Schema
---@return Request[]
local function read_items(whole, schema)
  -- No value has a quote or a space, so those that a shell or a person left in mean nothing.
  local tidy = whole.value:gsub("['\"]", ""):gsub("%s*([=,])%s*", "%1"):gsub("([=,])(%-%-)", "%1 %2")
  local items = list.map(list.matches(tidy, "[^;%s]+"), function(word)
    return read_item(word, whole, schema)
  end)
  local on, off = list.named(list.reversed(items), "fuse"), list.named(list.reversed(items), "no_fuse")
  if on and off then
    fusion.refuse_common_kind(on, off)
  end
  return items
end

---Its items lose to the flags of the same source, and what it leaves out loses to any.
---@param whole Request
---@param all Request[]
---@param schema Schema
local function expand(whole, all, schema)
  local first = assert(list.index_of(list.field(all, "source"), whole.source))
  for _, item in ipairs(list.reversed(read_items(whole, schema))) do
    table.insert(all, first, item)
  end
  for _, item in ipairs(LEFT_OUT) do
    table.insert(all, 1, schema.spellings[item[1]]:request(item[2], whole))
    all[1].via, all[1].is_implied = whole.name, true
  end
end

---@type Setting[]
autofuse.declarations = {
  {
    name = "autofuse_flags",
    argument = "ITEMS",
    help = "The flags of fusion in one string, with semicolons or spaces between. "
      .. 'Default: $AUTOFUSE_FLAGS, or else "--enable_autofuse=true;--autofuse_enable_pass=reduce,concat".',
    parse = tostring,
    variable = "AUTOFUSE_FLAGS",
    described = true,
    expand = expand,
    record = false,
    in_reference = false,
  },
}

return autofuse
