-- Loads a description's entries: all as one model, or the one that --entry names.

local errors = require("base.errors")
local external = require("read.onnx.external")
local formulas = require("read.formulas")
local groups = require("options.description.groups")
local list = require("base.list")
local model = require("read.model")
local states = require("read.states")
local variants = require("options.variants")
local wording = require("base.wording")

---@class ReadEntry
---@field name string
---@field settings Settings
---@field read ReadGraph
---@field has table<string, table<string, any>> by setting, the names that it can give a value here

---@param read ReadGraph
---@return table<string, table<string, any>>
local function names_in(read)
  local dimensions, inputs = {}, list.inverse(list.names(list.join(read.graph.inputs, read.defaulted)))
  for _, input in ipairs(read.graph.inputs) do
    for _, size in ipairs(input.shape or {}) do
      list.extend(dimensions, type(size) == "string" and list.join({ size }, formulas.parts(size)) or {})
    end
  end
  local outputs = list.inverse(list.names(read.graph.outputs))
  return { dim = list.inverse(dimensions), input_shape = inputs, const_input = inputs, last_row = outputs }
end

---A shared setting that names a port or a dimension goes to the entries that have it. If none has, all
---keep it, and the first refuses it.
---@param entry ReadEntry
---@param all ReadEntry[]
---@param shared Settings
---@return Settings
local function narrowed(entry, all, shared)
  local own = {}
  for setting in pairs(entry.has) do
    own[setting] = list.filter(entry.settings[setting], function(item)
      local name = item.name or item:gsub(":%d%d?$", "")
      local function has_it(other)
        return other.has[setting][name] or other.has[setting][wording.unspelled(name)]
      end
      local is_shared = list.named(shared[setting], name) or list.index_of(shared[setting], item)
      local makes_gears = list.index_of(item.shape or {}, -1)
      return (has_it(entry) or makes_gears or not (is_shared and list.find(all, has_it))) and true or false
    end)
  end
  return list.changed(entry.settings, own)
end

---@param settings Settings
---@return ReadEntry[]
local function read_all(settings)
  local shared = settings.entry
      and errors.quietly(variants.derive, settings, { entry = false, graph = false })
    or settings
  local all = list.map(assert(settings.description.entries), function(described)
    local name = described.name
    local own = name == settings.entry and settings
      or errors.quietly(variants.derive, settings, { entry = { name }, graph = false })
    local read = model.read(own)
    return { name = name, settings = own, read = read, has = names_in(read) }
  end)
  for _, entry in ipairs(all) do
    entry.settings = narrowed(entry, all, shared)
  end
  return all
end

---The pairs are of all the entries' names. Each takes those that it has both sides of, as a model would.
---@param all ReadEntry[]
---@param settings Settings
---@return StatePair[]
local function find_states(all, settings)
  local whole = { inputs = {}, outputs = {} }
  for side, ports in pairs(whole) do
    for _, entry in ipairs(all) do
      for _, port in ipairs(entry.read.graph[side]) do
        ports[#ports + 1] = not list.named(ports, port.name) and port or nil
      end
    end
  end
  local found = errors.within(errors.plain(settings.model), states.pairs, whole, settings.state)
  for _, entry in ipairs(all) do
    local graph = entry.read.graph
    entry.settings.state = list.collect(found, function(pair)
      local has_both = list.named(graph.outputs, pair.output.name)
        and list.named(graph.inputs, pair.input.name)
      return has_both and pair.output.name .. ":" .. pair.input.name
    end)
  end
  return found
end

---A TFLite file's variables are its entry's alone, and follow all the states before them.
---@param read ReadGraph with its own pairs marked
---@param found StatePair[]
---@param variables StatePair[] of the earlier entries, which gains this one's
local function mark_states(read, found, variables)
  local graph = read.graph
  graph.outputs = list.filter(graph.outputs, function(output)
    return output.state ~= false
  end)
  for _, pair in ipairs(read.states or {}) do
    local name = pair.input.name
    if pair.input.state and not list.named(list.field(found, "input"), name) then
      if list.named(list.field(variables, "input"), name) then
        errors.input("an earlier entry has a variable %q too; rename one, or build it alone", name)
      end
      table.insert(variables, pair)
      pair.input.state, pair.output.state = #found + #variables, #found + #variables
    end
  end
  for number, pair in ipairs(found) do
    local input, output =
      list.named(graph.inputs, pair.input.name), list.named(graph.outputs, pair.output.name)
    if output and output.last_row then
      errors.input(
        "--last_row: output %q is a state, which other entries need whole; leave it out",
        output.name
      )
    end
    for _, port in ipairs(list.join({ input }, { output })) do
      port.state = number
    end
  end
  states.show_some_output(graph)
end

---@param own Settings an entry's
---@param shared Settings
---@return {file: string, sha256: string}[] what only its own settings and image section name
local function own_files(own, shared)
  local found = list.collect(list.sorted_keys(own.precision.files), function(key)
    local file, other = own.precision.files[key], shared.precision.files[key] or {}
    return file.sha256 ~= other.sha256 and { file = file.file, sha256 = file.sha256 } or nil
  end)
  return list.join(found, { own.image and own.image.labels_file })
end

---@param settings Settings of a description with entries
---@return ImportedModel
return function(settings)
  local description = assert(settings.description)
  if not (settings.entry or settings.command == "build" or settings.command == "inspect") then
    local several = "%s: `ingot %s` takes one entry at a time; add --entry with one of %s"
    local names = wording.names(list.names(description.entries))
    errors.input(several, errors.plain(settings.model), settings.command, names)
  end
  local all = read_all(settings)
  local node_names = list.flat_map(all, function(entry)
    return entry.read.node_names
  end)
  groups.check(description, node_names)
  local found = find_states(all, settings)
  local chosen = list.named(all, settings.entry)
  if chosen then
    if #chosen.settings.state < #found then
      errors.notice(
        "the states that %q only reads or only writes are its inputs and outputs here",
        chosen.name
      )
    end
    return list.changed(model.finish(chosen.read, chosen.settings), { node_names = node_names })
  end
  local graphs, sources, problems, variables = {}, {}, {}, {}
  for index, entry in ipairs(all) do
    local own = errors.within("entry " .. entry.name, model.finish, entry.read, entry.settings)
    errors.within("entry " .. entry.name, mark_states, entry.read, found, variables)
    graphs[index] = { name = entry.name, graph = own.graph, settings = entry.settings }
    sources[index] = {
      name = entry.name,
      model = own.file,
      weights = own.weights,
      external_data = own.external:hashes(),
      const_inputs = own.frozen_files,
      files = own_files(entry.settings, settings),
    }
    list.extend(problems, own.problems)
  end
  return {
    graph = { nodes = {}, inputs = {}, outputs = {}, constants = {}, entries = graphs },
    node_names = node_names,
    problems = problems,
    file = description.source,
    description = description.source,
    external = external.beside(description.path),
    frozen_files = {},
    entries = sources,
  }
end
