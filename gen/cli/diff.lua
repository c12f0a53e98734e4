-- `ingot diff`: what differs between two builds, going by their manifests.

local errors = require("base.errors")
local json = require("base.json")
local list = require("base.list")
local recorded = require("tools.reproduce.recorded")

---@alias Facts {names: string[], values: table<string, any>} of one section, in the order to show them

local SECTIONS = { "settings", "sources", "tools", "interface", "dtypes", "kernels", "memory", "files" }
local KERNEL_FIELDS = { "kind", "nodes", "tier", "tiling", "macs" }
local HASH_DIGITS = 12

---@param manifest table
---@return table<string, boolean> names with kernels of several kinds, as a product and its cast
local function ambiguous_names(manifest)
  local kinds, is_ambiguous = {}, {}
  for _, kernel in ipairs(manifest.kernels) do
    kinds[kernel.name] = kinds[kernel.name] or kernel.kind
    is_ambiguous[kernel.name] = is_ambiguous[kernel.name] or kinds[kernel.name] ~= kernel.kind or nil
  end
  return is_ambiguous
end

---@alias AddFact fun(section: string, name: string, value: any)

---@param manifest table or one of its entries
---@param add AddFact
local function list_interface(manifest, add)
  for _, role in ipairs({ "input", "output" }) do
    for _, port in ipairs(manifest[role .. "s"]) do
      add(
        "interface",
        role .. " " .. port.name,
        ("%s [%s]"):format(port.dtype, table.concat(port.formulas or port.shape, ","))
      )
    end
  end
  for _, state in ipairs(manifest.states or {}) do
    local shape = table.concat(state.formulas or state.shape, ",")
    add("interface", "state " .. state.input, ("%s [%s]"):format(state.dtype, shape))
  end
  for _, range in ipairs(list.join(manifest.ranges or {}, manifest.lengths or {})) do
    add("interface", "size " .. range.name, range.low .. ".." .. range.high)
  end
end

---@param kernels table[]
---@param needs_kind fun(name: string): boolean
---@param add AddFact
local function list_kernels(kernels, needs_kind, add)
  for _, kernel in ipairs(kernels) do
    local shown = {}
    for _, field in ipairs(KERNEL_FIELDS) do
      shown[field] = kernel[field]
    end
    add(
      "kernels",
      needs_kind(kernel.name) and ("%s (%s)"):format(kernel.name, kernel.kind) or kernel.name,
      shown
    )
  end
end

---@param sources table a manifest's, or one entry's
---@param add AddFact
local function list_sources(sources, add)
  for _, role in ipairs(list.without(list.sorted_keys(sources), { "entries", "name" })) do
    local files = sources[role]
    for _, file in ipairs(files.sha256 and { files } or files) do
      add("sources", files.sha256 and role or role .. " " .. (file.input or file.file), file.sha256)
    end
  end
end

---@param manifest table
---@param needs_kind fun(name: string): boolean
---@param add AddFact
local function list_graphs(manifest, needs_kind, add)
  list_sources(manifest.sources, add)
  list_interface(manifest, add)
  for _, node in ipairs(manifest.nodes) do
    add("dtypes", node.name, node.dtype)
  end
  list_kernels(manifest.entries and {} or manifest.kernels, needs_kind, add)
  for place, entry in ipairs(manifest.entries or {}) do
    local function add_own(section, name, value)
      add(section, entry.name .. ": " .. name, value)
    end
    list_sources(manifest.sources.entries[place], add_own)
    list_interface(entry, add_own)
    local kernels = list.filter(manifest.kernels, function(_, number)
      return number > entry.first_kernel and number <= entry.first_kernel + entry.kernel_count
    end)
    list_kernels(kernels, needs_kind, add_own)
  end
end

---@param manifest table
---@param needs_kind fun(name: string): boolean whether a kernel is paired by its kind too
---@return table<string, Facts> by section
local function facts_of(manifest, needs_kind)
  local facts, uses = {}, {}
  for _, section in ipairs(SECTIONS) do
    facts[section] = { names = {}, values = {} }
  end
  local function add(section, name, value)
    local key = section .. " " .. recorded.text(name)
    uses[key] = (uses[key] or 0) + 1
    name = uses[key] > 1 and ("%s (%d)"):format(name, uses[key]) or name
    table.insert(facts[section].names, name)
    facts[section].values[name] = value
  end
  for _, name in ipairs(list.sorted_keys(manifest.settings)) do
    add("settings", name, manifest.settings[name].value)
  end
  for _, section in ipairs({ "tools", "memory", "files" }) do
    for _, name in ipairs(list.sorted_keys(manifest[section])) do
      add(section, name, manifest[section][name])
    end
  end
  list_graphs(manifest, needs_kind, add)
  json.encode(facts) -- while a flaw still counts as the file's
  return facts
end

---@param settings Settings
---@return table
local function run(settings)
  local builds = list.collect(settings.operands, recorded.read)
  local ambiguous = list.map(builds, function(build)
    return recorded.trusting(build.path, ambiguous_names, build.manifest)
  end)
  local function needs_kind(name)
    return ambiguous[1][name] or ambiguous[2][name]
  end
  local a, b = table.unpack(list.map(builds, function(build)
    return recorded.trusting(build.path, facts_of, build.manifest, needs_kind)
  end))
  ---@type table<string, any>
  local result = { a = settings.operands[1], b = settings.operands[2], same = true }
  for _, section in ipairs(SECTIONS) do
    local changes = {}
    for _, name in ipairs(list.unique(list.join(a[section].names, b[section].names))) do
      local change = { name = name, a = a[section].values[name], b = b[section].values[name] }
      changes[#changes + 1] = not json.same(change.a, change.b) and change or nil
    end
    result[section], result.same = changes, result.same and #changes == 0
  end
  return result
end

---@param value any
---@return string
local function shown(value)
  if type(value) ~= "string" or value == "" then
    return value == nil and "(none)" or json.line(value)
  end
  return errors.plain(#value == 64 and value:find("^%x+$") and value:sub(1, HASH_DIGITS) or value)
end

---@param change {a: table?, b: table?}
---@param result table
---@return string
local function kernel_change(change, result)
  local a, b, parts = change.a, change.b, {}
  if not (a and b) then
    return "only in " .. errors.plain(a and result.a or result.b)
  end
  for _, field in ipairs(KERNEL_FIELDS) do
    if not json.same(a[field], b[field]) then
      parts[#parts + 1] = ("%s %s -> %s"):format(field, shown(a[field]), shown(b[field]))
    end
  end
  return table.concat(parts, "; ")
end

---@param result table
---@return string
local function describe(result)
  local heading = result.same and "%s and %s do not differ." or "From %s to %s"
  local lines = { heading:format(errors.plain(result.a), errors.plain(result.b)) }
  for _, section in ipairs(SECTIONS) do
    lines[#lines + 1] = result[section][1] and "\n" .. section:gsub("^%l", string.upper)
    for _, change in ipairs(result[section]) do
      local text = section == "kernels" and kernel_change(change, result)
        or shown(change.a) .. " -> " .. shown(change.b)
      lines[#lines + 1] = ("  %s: %s"):format(errors.plain(change.name), text)
    end
  end
  return table.concat(lines, "\n") .. "\n"
end

---@type Command
return {
  name = "diff",
  summary = "Show what differs between two builds: settings, dtypes, kernels, memory.",
  operands = {
    { "DIR", "The output folder of a build, or DIR/NAME if it holds several." },
    { "OTHER_DIR", "That of another." },
  },
  examples = { "ingot diff out-float32 out-float16" },
  run = run,
  describe = describe,
}
