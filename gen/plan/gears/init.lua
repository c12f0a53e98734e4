-- A model with several sets of input shapes. Each gear is compiled as if it were alone, which keeps its bits.
-- The programs then become one, whose gears share the weights, the workspace and any equal kernels.
local errors = require("base.errors")
local graph = require("ir.graph")
local list = require("base.list")

local gears = {}

---@class SourceGraph
---@field gear_parameters string[]? what the C API calls the sizes of a gear
---@field gears SourceGear[]? the inputs then have the shapes of the last of the largest

---@class SourceGear
---@field sizes integer[]
---@field label string the sizes as people type them
---@field shapes table<string, integer[]> by input

---@class Gear
---@field sizes integer[]
---@field label string empty in a build with one shape
---@field program Program
---@field first_call integer how many calls the gears before it have

---@class Program
---@field gear_parameters string[]?
---@field gears Gear[]? its nodes and calls are then theirs, one after another, and each port is the largest

---@param source SourceGraph
---@param gear SourceGear
---@return SourceGraph without gears
function gears.graph(source, gear)
  local inputs = list.map(source.inputs, function(input)
    return graph.changed(input, { shape = gear.shapes[input.name] })
  end)
  return { nodes = source.nodes, inputs = inputs, outputs = source.outputs, constants = source.constants }
end

---@generic T: { sizes: integer[] }
---@param choices T[]
---@return T
function gears.largest(choices)
  local best, most = nil, 0
  for _, choice in ipairs(choices) do
    local volume = 1.0
    for _, size in ipairs(choice.sizes) do
      volume = volume * size
    end
    best, most = volume >= most and choice or best, math.max(volume, most)
  end
  return best
end

---@param program Program
---@return Gear[] at least one
function gears.of(program)
  return program.gears or { { sizes = {}, label = "", program = program, first_call = 0 } }
end

---The C API has one type for each tensor, and the workspace one state.
---@param gear Gear
---@param main Gear
local function check_alike(gear, main)
  for index, state in ipairs(gear.program.states) do
    local own, other = state.input.view.shape, main.program.states[index].input.view.shape
    if not list.equal(own, other) then
      errors.input(
        "--state: input %s is %s for the sizes %s, but %s for %s; "
          .. "a state needs one shape, so build each by itself",
        errors.quote(state.input.name),
        list.show(own),
        gear.label,
        list.show(other),
        main.label
      )
    end
  end
end

---@param all Gear[]
---@param role "inputs"|"outputs"
---@return Port[]
local function largest_ports(all, role)
  return list.map(all[1].program[role], function(port, index)
    for _, gear in ipairs(all) do
      local other = gear.program[role][index]
      port = other.view:count() > port.view:count() and other or port
    end
    return port
  end)
end

---@param all Gear[] whose kernels are chosen
---@param parameters string[]
---@return Program without a plan for its memory and weights
function gears.join(all, parameters)
  local main = gears.largest(all)
  local joined = graph.changed(main.program, {
    gears = all,
    gear_parameters = parameters,
    inputs = largest_ports(all, "inputs"),
    outputs = largest_ports(all, "outputs"),
  })
  for _, field in ipairs({ "nodes", "calls", "cuts" }) do
    joined[field] = {}
  end
  for _, gear in ipairs(all) do
    check_alike(gear, main)
    gear.first_call = #joined.calls
    for _, field in ipairs({ "nodes", "calls", "cuts" }) do
      list.extend(joined[field], gear.program[field])
    end
    for _, field in ipairs({ "kernels", "repeats", "plans", "rules" }) do
      joined[field] = graph.changed(gear.program[field], joined[field])
    end
    joined.source_nodes = list.unique(list.join(joined.source_nodes, gear.program.source_nodes))
  end
  return joined
end

return gears
