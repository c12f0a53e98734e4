-- A module: the entries that a caller can run, over one set of constants and one state.
-- Each gear is an entry, which goes through the passes as if it were alone and so keeps its bits.
-- A description's named entries are its faces: each is a module of its own gears, with its own ports.
local S = require("ir.size")
local errors = require("base.errors")
local gears = require("options.declarations.gears")
local graph = require("ir.graph")
local host = require("host")
local list = require("base.list")
local tensor = require("ir.tensor")
local view = require("ir.view")

---@class Port
---@field name string
---@field view View
---@field labels Labels?
---@field quantisation Quantisation?
---@field state integer? the number of its pair under --state
---@field all_rows Size? how many positions there are, of which --last_row leaves the last

---@class State
---@field number integer its place among the module's
---@field input Port absent in a named entry that only writes it
---@field output Port absent in one that only reads it
---@field port Port its input, or else its output
---@field is_replaced boolean? of a module's: some entry writes it whole, so it has two copies even in place
---@field room integer[] the bound of each axis, in the input or the output
---@field is_in_place boolean? both lie in one copy, row-major for the room. Otherwise each has a dense copy

---A size of the states that the workspace remembers from run to run.
---@class Length
---@field name string? that it has in all the named entries
---@field symbol Atom absent in a named entry that only sets it
---@field follows_input boolean? then it sets it to an input's size
---@field next Size its value after the run
---@field is_given boolean the caller gives it too, as a batch is given, and it never changes

---A rewrite, as the manifest lists it.
---@class Rule
---@field name string
---@field exact boolean whether the outputs keep their bits; --exact turns the others off

---A core graph with its ports and its provenance. This is what a pass works on.
---@class Entry
---@field settings Settings
---@field face string? the name of its face
---@field sizes integer[] of its gear
---@field label string the sizes as people type them; empty without gears
---@field nodes Node[]
---@field inputs Port[]
---@field outputs Port[]
---@field states State[]
---@field lengths Length[] those that change come first
---@field symbols Atom[] that the caller gives, as they first appear in the inputs; the same in every gear
---@field cuts Cut[]
---@field is_traced boolean? its lowering has already left out the roundings that enhanced precision would
---@field source_nodes SourceNode[]
---@field plans table<SourceNode, NodePlan>
---@field rules table<string, Rule> those that were tried
---@field joined_steps table<SourceNode, string> those left without a value, with their activation's name
---@field fusion FusionLimits
---@field enhancement Enhancement

---@class Module
---@field entries Entry[]
---@field main Entry the largest
---@field name string? of a face
---@field faces Module[]? then it has no ports or symbols itself
---@field symbols Atom[] that the caller gives
---@field shares boolean whether several entries read its constants
---@field gear_parameters string[]? what the C API calls the sizes that choose an entry
---@field private constants table<string, Tensor> by their contents, where several entries share them
---@field private hashes table<Buffer, string> the model's own weights reach every entry in the same buffers
---@field states State[]
---@field lengths Length[]
---@field draws boolean whether it has random operators
---@field takes_images boolean whether any entry has an image section
---@field inputs Port[] each the largest of any entry
---@field outputs Port[]
---@field cuts Cut[] of all the entries, like the rest
---@field misfits string[] the subgraphs that cannot run, and why; each has a status
---@field source_nodes SourceNode[]
---@field plans table<SourceNode, NodePlan> the main entry's, where they differ
---@field rules table<string, Rule>
local Module = {}
Module.__index = Module

---@param gear_parameters string[]?
---@return Module to be closed when it has its entries
function Module.new(gear_parameters)
  local hashes = setmetatable({}, { __mode = "k" })
  local fields = { entries = {}, gear_parameters = gear_parameters, constants = {}, hashes = hashes }
  fields.shares = gear_parameters ~= nil
  return setmetatable(fields, Module)
end

---@param name string
---@param gear_parameters string[]?
---@return Module to be closed before this one is
function Module:new_face(name, gear_parameters)
  local face = Module.new(gear_parameters)
  face.name, face.constants, face.hashes, face.shares = name, self.constants, self.hashes, true
  self.faces, self.shares = list.join(self.faces or {}, { face }), true
  return face
end

---Each entry folds and rounds its own constants, so they match by content.
---@private
---@param owner Tensor
---@return Tensor
function Module:shared(owner)
  owner.base = owner.base and self:shared(owner.base)
  if owner.role ~= "constant" then
    return owner
  end
  self.hashes[owner.data] = self.hashes[owner.data] or host.sha256(assert(owner.data))
  local key = owner.dtype .. self.hashes[owner.data]
  self.constants[key] = self.constants[key] or owner
  owner.data = self.constants[key].data -- frees this entry's copy, whatever still refers to the tensor
  return self.constants[key]
end

---@param entry Entry that no pass will change any more
function Module:add(entry)
  self.entries[#self.entries + 1] = entry
  if self.shares then
    entry.nodes = graph.rebuild_backwards(entry.nodes, function(node)
      return graph.map_views(node, function(source)
        return source:over(self:shared(source.tensor))
      end)
    end)
  end
end

---@return Node[] those of each entry in turn, each before those of its blocks
function Module:nodes()
  local nodes = {}
  for _, entry in ipairs(self.entries) do
    graph.flatten(entry.nodes, nodes)
  end
  return nodes
end

---@param replacements table<Tensor, Tensor> for constants, of the same sizes
function Module:replace_tensors(replacements)
  local function changed(source)
    return replacements[source.tensor] and source:over(replacements[source.tensor])
  end
  for _, entry in ipairs(next(replacements) and self.entries or {}) do
    entry.nodes = graph.rebuild_backwards(entry.nodes, function(node)
      return list.find(graph.reads(node), changed)
          and graph.map_views(node, function(source)
            return changed(source) or source
          end)
        or node
    end)
  end
end

---@param entry Entry
---@param main Entry
local function check_states(entry, main)
  for index, state in ipairs(entry.states) do
    local other = main.states[index].input
    if not entry.face and not list.equal(state.input.view.shape, other.view.shape) then -- entries have agreed
      errors.input(
        "--state: input %q is %s for the sizes %s, but %s for %s; "
          .. "a state needs one shape, so build each by itself",
        state.input.name,
        state.input.view.shape,
        entry.label,
        other.view.shape,
        main.label
      )
    elseif state.is_in_place ~= main.states[index].is_in_place then
      local unlike = "--state: the sizes %s and %s change input %q in different ways; build each by itself"
      errors.input(unlike, entry.label, main.label, state.input.name)
    end
    main.states[index].room = list.map(state.room, function(size, axis)
      return math.max(size, main.states[index].room[axis])
    end)
  end
end

---@param entries Entry[]
---@param role "inputs"|"outputs"
---@return Port[]
local function largest_ports(entries, role)
  return list.map(entries[1][role], function(port, index)
    for _, entry in ipairs(entries) do
      local other = entry[role][index]
      port = S.high(other.view:count()) > S.high(port.view:count()) and other or port
    end
    return port
  end)
end

---Entries may give one name to lengths that have nothing to do with each other.
---@param lengths Length[] of the module
---@param length Length of an entry
---@return Length its copy there
local function add_length(lengths, length)
  local symbol, taken, count = length.symbol, list.inverse(list.names(list.field(lengths, "symbol"))), 1
  local name = assert(symbol.name)
  while taken[name] do
    count = count + 1
    name = symbol.name .. "_" .. count
  end
  lengths[#lengths + 1] = list.changed(length, { symbol = S.atom(S.symbol(name, symbol.low, symbol.high)) })
  return lengths[#lengths]
end

---Each state takes its ports from its first reader and its first writer, and each length its first symbol.
---@private
function Module:join_states()
  local all = list.flat_map(self.entries, function(entry)
    return entry.states
  end)
  local lengths, joined_symbol, changes = {}, {}, {}
  for _, entry in ipairs(self.entries) do
    for _, length in ipairs(entry.lengths) do
      if length.symbol and length.follows_input == nil then
        local first = list.named(lengths, length.name) or add_length(lengths, length)
        changes[first] = changes[first] or length.next ~= S.of(length.symbol)
        first.is_given = first.is_given or length.is_given
        joined_symbol[length.symbol] = S.of(first.symbol)
      end
    end
  end
  self.lengths = list.sorted(lengths, function(length)
    return length.is_given and 2 or changes[length] and 0 or 1
  end)
  self.states = list.map(list.sorted_keys(list.inverse(list.field(all, "number"))), function(number)
    local joined = {}
    for _, state in ipairs(list.reversed(list.filter_by(all, "number", number))) do
      local replaces = state.output ~= nil and not (state.input and state.is_in_place)
      list.merge(joined, state).is_replaced = joined.is_replaced or replaces
    end
    local read = joined.input.view
    local shape = list.map(read.shape, function(size)
      return S.substitute(size, joined_symbol)
    end)
    joined.input = list.changed(joined.input, { view = view.dense(read.tensor, shape) })
    joined.port = joined.input
    return joined
  end)
  self.symbols = list.field(self.lengths, "symbol")
end

---Sums up the entries.
---@return Module
function Module:close()
  for _, face in ipairs(self.faces or {}) do
    list.extend(self.entries, face.entries)
  end
  local main = self.faces and self.faces[1].main or gears.largest(self.entries)
  self.main, self.states, self.cuts, self.misfits = main, main.states, {}, graph.misfits(self:nodes())
  self.inputs, self.outputs, self.lengths = {}, {}, main.lengths
  if self.faces then
    self:join_states()
  else
    self.inputs, self.outputs = largest_ports(self.entries, "inputs"), largest_ports(self.entries, "outputs")
    self.symbols = main.symbols
  end
  self.draws = list.find(self:nodes(), function(node)
    return graph.reads_of(node, tensor.draws)[1] ~= nil
  end) ~= nil
  self.takes_images = list.find(self.entries, function(entry)
    return entry.settings.image ~= nil
  end) ~= nil
  self.source_nodes, self.plans, self.rules = main.source_nodes, main.plans, main.rules
  for _, entry in ipairs(self.entries) do
    if not self.faces then
      check_states(entry, main)
    end
    list.extend(self.cuts, entry.cuts)
    self.source_nodes = list.unique(list.join(self.source_nodes, entry.source_nodes))
    self.plans, self.rules = list.changed(entry.plans, self.plans), list.changed(entry.rules, self.rules)
  end
  for _, face in ipairs(self.faces or {}) do
    face.misfits, face.draws, face.takes_images = self.misfits, self.draws, self.takes_images
  end
  return self
end

return Module
