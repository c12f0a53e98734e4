-- tiling.json: what it was made for, and each layer's tiling.
local choices = require("tools.tiling.choices")
local errors = require("base.errors")
local host = require("host")
local identity = require("tools.tiling.identity")
local json = require("base.json")
local list = require("base.list")
local parse_json = require("base.text.json_file")
local paths = require("base.paths")
local user_file = require("base.text.user_file")
local wording = require("base.wording")

local tiling_file = {}

tiling_file.NAME = "tiling.json"

local FORMAT = 1
local KEYS = list.join({ "format" }, identity.KEYS, { "layers" })
local REMAKE = "make a new file with --measure_tilings"
local DIFFERENCES = {
  target = { what = "another target", remedy = "build with that --target" },
  graph = { what = "another graph", remedy = "give the model, --cut_at and --const_input that it had" },
  shapes = { what = "other input shapes", remedy = "build with those sizes, ranges or gears" },
  precision = { what = "another precision", remedy = "give the precision flags and files that it had" },
}

---@class TilingFile
---@field bytes string
---@field source {file: string, sha256: string}
---@field members table<string, JsonValue> by key

---One line for each layer, in running order, so that two files compare well.
---@param program Program
---@param made_for Identity
---@return string
function tiling_file.render(program, made_for)
  local lines = { "{", ('  "format": %d,'):format(FORMAT) }
  for _, key in ipairs(identity.KEYS) do
    lines[#lines + 1] = ('  "%s": %s,'):format(key, json.line(made_for[key]))
  end
  lines[#lines + 1] = '  "layers": {'
  local layers = choices.layers(program)
  for index, kernels in ipairs(layers) do
    local names = list.collect(list.field(list.field(kernels, "kernel"), "tiling"), json.line)
    local value = #names == 1 and names[1] or list.show(names)
    lines[#lines + 1] = ("    %s: %s%s"):format(
      json.line(kernels[1].layer),
      value,
      index < #layers and "," or ""
    )
  end
  return table.concat(lines, "\n") .. "\n  }\n}\n"
end

---@param seen table<string, JsonValue>
---@param key string
---@param member JsonValue
local function add_once(seen, key, member)
  if seen[key] then
    member:fail("%q is on line %d too; keep one", key, seen[key].line)
  end
  seen[key] = member
end

---@param entry JsonValue
---@return JsonValue[] one for each of the layer's kernels
local function tilings_of(entry)
  return entry.kind == "list" and entry or { entry }
end

---@param layers JsonValue
local function check_layers(layers)
  local seen = {}
  for _, entry in ipairs(layers:expect("object", '{"conv1": "its tiling"}')) do
    add_once(seen, entry.key, entry)
    local is_empty = #tilings_of(entry) == 0
    for _, name in ipairs(tilings_of(entry)) do
      local text = name:expect("string", "a kernel's tiling from manifest.json").value
      is_empty = is_empty or not text:find("%S")
    end
    if is_empty then
      entry:fail("a tiling of %q is empty; remove the entry to get the default", entry.key)
    end
  end
end

---Checks all that can be checked without the model.
---@param path string
---@return TilingFile
function tiling_file.read(path)
  local bytes = errors.in_file(path, paths.map_input, path):bytes()
  local members = {}
  local root = parse_json(user_file.new(path, bytes)):expect("object", '{"format": 1, ...}')
  -- First, because another format may have other keys.
  for _, member in ipairs(root) do
    if member.key:lower() == "format" and member:expect("number", "1").value ~= FORMAT then
      local unknown = "the file has format %g, and this ingot reads format %d; use a later ingot, or %s"
      member:fail(unknown, member.value, FORMAT, REMAKE)
    end
  end
  for _, member in ipairs(root) do
    add_once(members, member:known_key(KEYS), member)
  end
  for _, key in ipairs(KEYS) do
    if not members[key] then
      root:fail("the key '%s' is missing; give a build's %s, or %s", key, tiling_file.NAME, REMAKE)
    end
  end
  for _, key in ipairs(identity.KEYS) do
    members[key]:expect("string", "the text that ingot wrote there")
  end
  check_layers(members.layers)
  local source = { file = paths.base_name(path), sha256 = host.sha256(bytes) }
  return { bytes = bytes, source = source, members = members }
end

---@param stored TilingFile
---@param key string
---@param ours string
local function refuse(stored, key, ours)
  local member, difference = stored.members[key], DIFFERENCES[key]
  local other = "the file was made for %s: %s, and this build has %s; %s, or %s"
  member:fail(
    other,
    difference.what,
    errors.quote(member.value),
    errors.quote(ours),
    difference.remedy,
    REMAKE
  )
end

---@param stored TilingFile
---@param built Target[]
---@return Target[] the one that it was made for, and those that are based on that
function tiling_file.targets(stored, built)
  local name = stored.members.target.value
  local suited = list.filter(built, function(target)
    return target.name == name or target.base ~= nil and target.base.name == name
  end)
  if not suited[1] then
    refuse(stored, "target", table.concat(list.reversed(list.names(built)), ","))
  end
  return suited
end

---@param stored TilingFile
---@param built Identity with a target that it suits
function tiling_file.check_identity(stored, built)
  for _, key in ipairs(list.without(identity.KEYS, { "target" })) do
    if stored.members[key].value ~= built[key] then
      refuse(stored, key, built[key])
    end
  end
end

---@param entry JsonValue
---@param kernels TiledKernel[] of its layer
---@param chosen Tilings takes those that are still offered
local function choose(entry, kernels, chosen)
  local names, layer = tilings_of(entry), errors.quote(entry.key)
  local function fall_back(written, cause)
    errors.notice("%s: %s; using the default. To tune it, %s", written:place(), cause, REMAKE)
  end
  if #names ~= #kernels then
    local counts = "%s has %s with a choice of tiling in this build, not %d"
    return fall_back(entry, counts:format(layer, wording.count(#kernels, "kernel"), #names))
  end
  for index, name in ipairs(names) do
    local offered = kernels[index].kernel.tilings()
    if list.index_of(offered, name.value) then
      chosen[kernels[index].node] = name.value
    else
      local missing = "the tiling %s is not offered for %s, only %s"
      fall_back(name, missing:format(errors.quote(name.value), layer, wording.names(offered)))
    end
  end
end

---@param stored TilingFile
---@param program Program
---@param node_names string[] of the model as it was imported
---@return Tilings
function tiling_file.choices(stored, program, node_names)
  local layers, by_layer = choices.layers(program)
  local is_node, chosen = list.inverse(list.map(node_names, errors.valid_utf8)), {}
  for _, entry in ipairs(stored.members.layers) do
    if not by_layer[entry.key] and not is_node[entry.key] then
      local names = list.field(list.field(layers, 1), "layer")
      local unknown = "the model has no layer %q%s; correct the name, or remove the entry"
      entry:fail(unknown, entry.key, wording.suggestion(entry.key, names))
    end
    choose(entry, by_layer[entry.key] or {}, chosen)
  end
  return chosen
end

return tiling_file
