-- Gears: the -1s of --input_shape are symbols, and each gear gives them values.
local S = require("ir.size")
local blockers = require("base.blockers")
local declarations = require("options.declarations.gears")
local errors = require("base.errors")
local list = require("base.list")

local gears = {}

---@type SourceGear that of a model with one set of shapes
gears.ONLY = { sizes = {}, label = "", shapes = {} }

---@param source SourceGraph
---@return SourceGear[]
function gears.of(source)
  return source.gears or { gears.ONLY }
end

---@param shape (Size|string)[]?
---@param values table<Atom, integer>
---@return (Size|string)[]?
local function substituted(shape, values)
  return shape
    and list.map(shape, function(size)
      return S.is_symbolic(size) and S.substitute(size --[[@as Size]], values) or size
    end)
end

---@param settings Settings
---@return {name: string, shape: (GivenSize|Size)[]}[] --input_shape without its -1s
---@return Size[] what stands for each of a gear's sizes; the same for two that are equal in every gear
function gears.with_symbols(settings)
  local by_values, used = {}, 0
  local sizes = list.map(settings.gears and settings.gears.parameters or {}, function(name, place)
    local values = list.field(list.field(settings.gears.choices, "sizes"), place)
    local key, low, high = list.show(values), math.min(table.unpack(values)), math.max(table.unpack(values))
    by_values[key] = by_values[key] or low == high and low or S.symbol(name, low, high)
    return by_values[key]
  end)
  local entries = list.map(settings.input_shape, function(entry)
    local shape = list.map(entry.shape, function(size)
      used = used + (size == -1 and 1 or 0)
      return size == -1 and sizes[(used - 1) % #sizes + 1] or size
    end)
    return { name = entry.name, shape = shape }
  end)
  return entries, sizes
end

---@param source SourceGraph which gains its gears, and whose inputs take the shapes of the largest
---@param chosen GearSettings
---@param symbols Size[] from `gears.with_symbols`
function gears.specialise(source, chosen, symbols)
  local all = list.map(chosen.choices, function(choice)
    local gear, values = { sizes = list.slice(choice.sizes), label = choice.label, shapes = {} }, {}
    for place, symbol in ipairs(symbols) do
      values[S.atom(symbol) or place] = choice.sizes[place]
    end
    for _, input in ipairs(source.inputs) do
      gear.shapes[input.name] = substituted(input.shape, values)
    end
    return gear
  end)
  local spanning = { sizes = {}, label = "", shapes = {} }
  for _, input in ipairs(source.inputs) do
    spanning.shapes[input.name] = substituted(input.shape, {})
    list.merge(input.shape or {}, declarations.largest(all).shapes[input.name] or {})
  end
  if not source.sizing.is_open then
    source.gears, source.gear_parameters, source.spanning_gear = all, list.slice(chosen.parameters), spanning
  end
end

---@param source SourceGraph
---@param gear SourceGear
---@param values table<Atom, integer>? for its ranges
---@return SourceGraph without gears
function gears.graph(source, gear, values)
  local inputs = list.map(source.inputs, function(input)
    return list.changed(input, { shape = substituted(gear.shapes[input.name] or input.shape, values or {}) })
  end)
  return { nodes = source.nodes, inputs = inputs, outputs = source.outputs, constants = source.constants }
end

---Works on the graph of one gear. What goes wrong names the gear's sizes.
---@generic T
---@param source SourceGraph
---@param gear SourceGear
---@param findings Finding[] gains those that no earlier gear had
---@param work fun(source: SourceGraph, ...): T?, Finding[]
---@return T?
function gears.attempt(source, gear, findings, work, ...)
  if gear == gears.ONLY then
    local result, problems = work(source, ...)
    list.extend(findings, problems)
    return result
  end
  local own, place, is_found = gears.graph(source, gear), "for the sizes " .. gear.label, {}
  own.sizing = source.sizing and list.changed(source.sizing, { unsized = {} })
  local result, problems = errors.within(place, work, own, ...)
  for _, finding in ipairs(findings) do
    is_found[finding.place:match("^.-: (.*)")] = true
  end
  for _, finding in ipairs(problems) do
    local placed = { place = place .. ": " .. finding.place, text = place .. ": " .. blockers.text(finding) }
    findings[#findings + 1] = not is_found[finding.place] and list.changed(finding, placed) or nil
    is_found[finding.place] = true
  end
  return result
end

return gears
