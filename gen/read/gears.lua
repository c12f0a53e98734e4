-- Takes a source graph one gear at a time.
local blockers = require("base.blockers")
local errors = require("base.errors")
local list = require("base.list")

local gears = {}

---@type SourceGear that of a model with one set of shapes
gears.ONLY = { sizes = {}, label = "", shapes = {} }

---@param source SourceGraph
---@param gear SourceGear
---@return SourceGraph without gears
function gears.graph(source, gear)
  local inputs = list.map(source.inputs, function(input)
    return list.changed(input, { shape = gear.shapes[input.name] })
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
