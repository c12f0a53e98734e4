-- The lengths that the states have in each frame of a stream, which the frames before it decide.

local S = require("ir.size")
local compile = require("build.compile")
local errors = require("base.errors")
local list = require("base.list")
local states = require("read.states")
local variants = require("options.variants")

local lengths = {}

---@param graph SourceGraph
---@return Atom[] the symbols of its states
function lengths.symbols(graph)
  return S.symbols(list.flat_map(states.carried(graph.inputs), function(input)
    return input.shape --[[@as Size[] ]]
  end))
end

---@param graph SourceGraph
---@param settings Settings
---@return Module
function lengths.reference_module(graph, settings)
  return errors.quietly(errors.in_file, settings.model, compile.module, graph, variants.reference(settings))
end

---One that the data decides is taken to stay as it is: no input's shape can then be known to follow it.
---@param module Module
---@param before RunSizes? of the frame before
---@return table<Atom, integer>? nil if the state is full
function lengths.after(module, before)
  local values = {}
  for _, length in ipairs(module.entries[before and before.gear or 1].lengths) do
    local symbol = length.symbol
    local value = before and S.substitute(length.next, before.values)
    values[symbol] = math.type(value) and value
      or before and before.values[symbol]
      or not length.is_given and symbol.low
      or nil
    if values[symbol] and values[symbol] > symbol.high then
      return nil
    end
  end
  return values
end

return lengths
