-- The table of `verify --layers`: a row for each node of the model, from the tallies of its tensors.
local errors = require("base.errors")
local list = require("base.list")
local roles = require("source.precision.roles")
local source_graph = require("ir.source")
local symbols = require("emit.symbols")

local rows = {}

---@class LayerError
---@field rel_l2 number of the finite values of the worst sample, like the next
---@field max_abs number
---@field not_finite integer values that are infinite or NaN where the reference's is not, in all samples

---@class Overflow
---@field of "result"|"input"|"constant"
---@field tensor string
---@field dtype string
---@field count integer in all samples, or in the constant
---@field hidden boolean the build never rounds the tensor to that type

---@class LayerRow
---@field name string
---@field op string
---@field dtype string
---@field kernel { name: string, index: integer, nodes: integer }? where the build computes it
---@field range number[]? the reference's least and greatest finite values
---@field overflows Overflow[]
---@field error LayerError? accumulated
---@field own_error LayerError?
---@field clipped number? the share of values beyond their range, in the worst tensor that it rounds to bytes
---@field reference_nans integer?
---@field unrounded boolean? fusion keeps its result in float32
---@field is_constant boolean? it is folded
---@field note string? why figures are missing

---A row with its place in the graph.
---@class TracedLayer
---@field row LayerRow
---@field plan NodePlan
---@field operands TracedLayer[] those that make its inputs
---@field consumers TracedLayer[]
---@field parent TracedLayer? the node of the main graph that it is inside
---@field is_output boolean?
---@field size number? the root mean square of its result

---@class Measurements
---@field entry Entry of the build
---@field samples integer
---@field tracer Tracer
---@field tallies Tally[]

---@param so_far LayerError?
---@param seen Tally?
---@return LayerError?
local function worst(so_far, seen)
  local before = so_far or { rel_l2 = 0, max_abs = 0, not_finite = 0 }
  return seen
      and {
        rel_l2 = math.max(before.rel_l2, seen.rel_l2),
        max_abs = math.max(before.max_abs, seen.max_abs),
        not_finite = before.not_finite + seen.counts.not_finite,
      }
    or so_far
end

---@param figures LayerError?
---@return number its rel_l2, or infinity if some value is not finite
function rows.severity(figures)
  return figures and (figures.not_finite > 0 and math.huge or figures.rel_l2) or 0
end

---@param measured Measurements
---@param name string
---@return Tally? one that has the reference's figures
---@return TracedValue
local function tally_of(measured, name)
  local value = measured.tracer.values[name]
  return value and measured.tallies[value.accumulated or value.own], value
end

---@param layer TracedLayer
---@param source SourceNode
---@param measured Measurements
local function add_input_overflows(layer, source, measured)
  local noted = {}
  for place = 1, #source.inputs do
    local input, dtype = layer.plan.facts.inputs[place], layer.plan.inputs[place]
    if input and not noted[input] then
      local clipped = (measured.tracer.clipped[source] or {})[place]
      local seen, value = tally_of(measured, input.name)
      local count = clipped or not layer.parent and seen and value.built.dtype ~= dtype and seen.counts[dtype]
      if count and count > 0 then
        local of = clipped and "constant" or "input"
        table.insert(
          layer.row.overflows,
          { of = of, tensor = input.name, dtype = dtype, count = count, hidden = false }
        )
        noted[input] = true
      end
    end
  end
end

---@param layer TracedLayer
---@param source SourceNode
---@param measured Measurements
local function add_results(layer, source, measured)
  local row, merged, is_traced = layer.row, measured.tracer.merged[source], false
  for _, name in ipairs(source.outputs) do
    local seen, value = tally_of(measured, name)
    row.note, is_traced = row.note or value and (merged or value.gap), is_traced or value ~= nil
    row.is_constant = value and value.built:is_constant() or row.is_constant
    if seen then
      local stays_wide = measured.tracer.unrounded:stays_wide(value.built.tensor)
      local range, dtype = row.range or { seen.lowest, seen.highest }, value.built.dtype
      if roles.is_float(dtype) or not row.range then -- and not a TopK's indices
        range = { math.min(range[1], seen.lowest), math.max(range[2], seen.highest) }
      end
      row.range, row.unrounded = range[1] <= range[2] and range or nil, stays_wide or row.unrounded
      row.error = not merged and worst(row.error, measured.tallies[value.accumulated]) or nil
      row.own_error = worst(row.own_error, measured.tallies[value.own])
        or { rel_l2 = 0, max_abs = 0, not_finite = 0 }
      row.reference_nans = (row.reference_nans or 0) + seen.counts.reference_nans
      layer.size = math.max(layer.size or 0, seen.size)
      local count = seen.counts[dtype] or 0
      if count > 0 then
        local hidden = stays_wide or merged ~= nil
        table.insert(
          row.overflows,
          { of = "result", tensor = name, dtype = dtype, count = count, hidden = hidden }
        )
      end
    end
  end
  for _, seen in ipairs(list.pick(measured.tallies, measured.tracer.bytes.clipping[source] or {})) do
    row.clipped = math.max(row.clipped or 0, seen.squares / math.max(seen.counts.count, 1))
  end
  row.note = not is_traced and "a rewrite removes its result" or row.note
end

---A subgraph's reads count as those of its node.
---@param source SourceGraph
---@param nodes SourceNode[]
---@param layer_of table<SourceNode, TracedLayer>
local function link(source, nodes, layer_of)
  local makers = {}
  for _, node in ipairs(source.nodes) do
    for _, name in ipairs(node.outputs) do
      makers[name] = name ~= "" and layer_of[node] or nil
    end
  end
  for _, node in ipairs(nodes) do
    local reader = layer_of[node].parent or layer_of[node]
    for _, name in ipairs(node.inputs) do
      local maker = makers[name]
      if maker and maker ~= reader and not list.index_of(reader.operands, maker) then
        table.insert(reader.operands, maker)
        table.insert(maker.consumers, reader)
      end
    end
  end
  for _, output in ipairs(source.outputs) do
    (makers[output.name] or {}).is_output = true
  end
end

---@param source SourceGraph
---@param build Program
---@param measured Measurements
---@return TracedLayer[] in the model's order
function rows.make(source, build, measured)
  local parents, kernels, layer_of = {}, {}, {}
  for _, node in ipairs(source.nodes) do
    for _, inner in ipairs(list.slice(source_graph.flatten({ node }), 2)) do
      parents[inner] = node
    end
  end
  local entry, sequence = measured.entry, build.schedule.sequences[measured.entry]
  for index, call in ipairs(sequence.calls) do
    for _, node in ipairs(call.sources) do
      kernels[node] =
        { name = symbols.label(call), index = sequence.first_call + index - 1, nodes = #call.sources }
    end
  end
  local layers = list.map(entry.source_nodes, function(node)
    local plan = entry.plans[node]
    local row = { name = node.name, op = node.op, dtype = plan.dtype, kernel = kernels[node], overflows = {} }
    layer_of[node] = { row = row, plan = plan, operands = {}, consumers = {} }
    return layer_of[node]
  end)
  for _, node in ipairs(entry.source_nodes) do
    local layer, parent = layer_of[node], parents[node]
    layer.parent = layer_of[parent]
    add_input_overflows(layer, node, measured)
    if parent then
      layer.row.note = ("it is inside the %s %s, whose row covers it"):format(
        parent.op,
        errors.quote(parent.name)
      )
    else
      add_results(layer, node, measured)
    end
  end
  link(source, entry.source_nodes, layer_of)
  return layers
end

return rows
