-- A program as plain data, for the manifest and for `ingot inspect`.
local S = require("ir.size")
local applied_rules = require("emit.applied_rules")
local faces = require("emit.faces")
local interface = require("emit.interface")
local list = require("base.list")
local prelude = require("emit.prelude")
local symbols = require("emit.symbols")

local summary = {}

---@param port Port
---@param ranged Atom[] the symbols that have names for the user, which a frame's sides lack
---@return table
local function port_summary(port, ranged)
  local shape, varying = port.view.shape, {}
  for axis, size in ipairs(shape) do
    varying[#varying + 1] = S.is_symbolic(size) and axis - 1 or nil
  end
  local formulas = list.map(shape, function(size)
    local is_named = not list.without(S.symbols({ size }), ranged)[1]
    return is_named and interface.formula(size) or S.is_symbolic(size) and "<=" .. S.high(size) or size
  end)
  return {
    name = port.name,
    dtype = port.view.dtype,
    shape = S.bounds(shape),
    dynamic_axes = varying[1] and varying,
    formulas = varying[1] and formulas,
    scale = port.quantisation and port.quantisation.scale,
    zero_point = port.quantisation and port.quantisation.zero,
    labels = port.labels and not port.labels.columns and port.labels.texts or nil,
    column_labels = port.labels and port.labels.columns,
  }
end

---@param program Program
---@return table[]
local function describe_kernels(program)
  local schedule, function_of, libm_calls = program.schedule, symbols.of(program).function_of, {}
  local library = prelude.library(schedule.target)
  return list.map(schedule.calls, function(node)
    local kernel, own = schedule.kernels[node], function_of[node]
    libm_calls[own] = libm_calls[own]
      or select(2, library:needed_by(list.pick(schedule.kernels, kernel.parts or { node })))
    local tilings = {}
    for _, part in ipairs(kernel.parts or { node }) do
      tilings[#tilings + 1] = schedule.kernels[part].tiling
    end
    return {
      name = symbols.label(node),
      ["function"] = own.name,
      kind = kernel.parts and "bands" or node.kind,
      nodes = list.names(node.sources),
      tier = kernel.obstacle and "scalar" or "vector",
      reason = kernel.obstacle and kernel.obstacle.reason,
      advice = kernel.obstacle and kernel.obstacle.advice,
      macs = kernel.macs,
      libm = libm_calls[own],
      tiling = tilings[1] and table.concat(tilings, "; "),
    }
  end)
end

---@param program Program
---@return table<string, any>
function summary.memory(program)
  local memory = program.memory
  local shows_ram = program.schedule.target.pixel_tiles or program.settings.max_ram or memory.ports
  return {
    arena_bytes = memory.arena_bytes,
    live_bytes = memory.live_bytes,
    scratch_bytes = memory.scratch_bytes,
    weight_bytes = program.weights.bytes,
    state_bytes = program.module.states[1] and memory.state_bytes + memory.in_place_bytes or nil,
    workspace_bytes = memory.workspace_bytes,
    ram_bytes = shows_ram and memory.ram_bytes or nil,
    io_in_workspace = memory.ports and true,
  }
end

---@param schedule Schedule
---@param entry Entry
---@param field "macs"|"spared"
---@return integer
local function sum_over_calls(schedule, entry, field)
  local sum = 0
  for _, node in ipairs(schedule.sequences[entry].calls) do
    local each = not node.is_for_small_maps and schedule.kernels[node][field] or 0
    sum = sum + each * schedule.repeats[node]
  end
  return sum
end

---@class StateSummary
---@field input string
---@field output string
---@field dtype string
---@field shape integer[] its room
---@field formulas (string|integer)[]? if it has a length
---@field in_place true?

---@alias RangeSummary {name: string, argument: string, low: integer, high: integer}
---@alias GearSummary {sizes: integer[], inputs: PortSummary[], outputs: PortSummary[]}

---@class InterfaceSummary what a caller needs to know
---@field inputs PortSummary[]
---@field outputs PortSummary[]
---@field states StateSummary[]?
---@field gears GearSummary[]?
---@field ranges RangeSummary[]?
---@field lengths {name: string, low: integer, high: integer, which: integer?}[]? of the states

---@param program Program
---@return InterfaceSummary
function summary.interface(program)
  local names = symbols.of(program)
  local states = program.whole and {} or program.module.states
  local function range(each)
    return { name = each.symbol.name, argument = each.name, low = each.symbol.low, high = each.symbol.high }
  end
  local function port(each)
    return port_summary(each, list.field(list.join(names.ranges, names.lengths), "symbol"))
  end
  return {
    ranges = names.ranges[1] and list.map(names.ranges, range),
    lengths = names.lengths[1] and list.map(names.lengths, function(length)
      local symbol, which = length.symbol, program.whole and length.index
      return { name = symbol.name, low = symbol.low, high = symbol.high, which = which }
    end),
    inputs = list.map(program.module.inputs, port),
    outputs = list.map(program.module.outputs, port),
    states = states[1] and list.map(states, function(state)
      return {
        input = state.input.name,
        output = state.output.name,
        dtype = state.input.view.dtype,
        shape = state.room,
        formulas = port(state.input).formulas,
        in_place = state.is_in_place,
      }
    end),
    gears = program.module.gear_parameters and list.map(program.module.entries, function(gear)
      local index = list.index_of((program.whole or program).module.entries, gear)
      return {
        sizes = gear.sizes,
        inputs = list.map(gear.inputs, port),
        outputs = list.map(gear.outputs, port),
        macs = sum_over_calls(program.schedule, gear, "macs"),
        arena_bytes = program.memory.entries[index].arena_bytes,
        first_kernel = program.schedule.sequences[gear].first_call,
        kernel_count = #program.schedule.sequences[gear].calls,
      }
    end),
  }
end

---@param face Program
---@return table
local function describe_entry(face)
  local sequences = list.pick(face.schedule.sequences, face.module.entries)
  local described = list.changed(summary.interface(face), {
    name = face.module.name,
    macs = sum_over_calls(face.schedule, face.module.main, "macs"),
    first_kernel = face.schedule.sequences[face.module.entries[1]].first_call,
    kernel_count = #list.join(table.unpack(list.field(sequences, "calls"))),
  })
  for side, field in pairs({ input = "reads", output = "writes" }) do
    described[field] = list.collect(face.module.states, function(state)
      return state[side] and face.whole.module.states[state.number].input.name
    end)
  end
  return described
end

---@param program Program
---@return table
function summary.of(program)
  local memory, rewrites = program.memory, {}
  for _, node in ipairs(program.schedule.calls) do
    for _, rule in ipairs(applied_rules(program.schedule, node)) do
      rewrites[#rewrites + 1] =
        { rule = rule, nodes = list.names(node.sources), exact = program.module.rules[rule].exact }
    end
  end
  local macs, spared = 0, 0
  for _, face in ipairs(faces.of(program)) do
    macs = macs + sum_over_calls(program.schedule, face.module.main, "macs")
    spared = spared + sum_over_calls(program.schedule, face.module.main, "spared")
  end
  return list.changed(summary.interface(program), {
    entries = program.module.faces and list.map(faces.of(program), describe_entry),
    partitions = list.map(program.module.cuts, function(cut)
      return { node = cut.node.name, op = cut.node.op, max_extent = cut.bound }
    end),
    targets = list.names(list.field(program.schedules, "target")),
    macs = macs,
    multiplications = macs - spared,
    memory = summary.memory(program),
    buffers = list.map(memory.buffers, function(buffer)
      return {
        name = buffer.tensor.name,
        offset = buffer.offset,
        bytes = buffer.bytes,
        first = buffer.first,
        last = buffer.last,
      }
    end),
    nodes = list.map(program.module.source_nodes, function(node)
      local plan = program.module.plans[node]
      return {
        name = node.name,
        op = node.op,
        dtype = plan.dtype,
        reason = plan.reason,
        float_reason = plan.float_reason,
        weight_type = plan.weight_type,
      }
    end),
    kernels = describe_kernels(program),
    rewrites = rewrites,
  })
end

return summary
