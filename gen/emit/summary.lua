-- A program as plain data, for the manifest and for `ingot inspect`.
local extents = require("ops.partitioning.extents")
local list = require("ir.list")
local prelude = require("emit.prelude")
local symbols = require("emit.symbols")

local summary = {}

---@param node Node
---@return string[]
local function source_names(node)
  return list.map(node.sources, function(source)
    return source.name
  end)
end

---@param port Port
---@return table
function summary.port(port)
  local varying = port.extents
    and list.map(extents.varying(port.extents), function(axis)
      return axis - 1
    end)
  varying = port.is_frame_sized and { 0, 1 } or varying
  return { name = port.name, dtype = port.view.dtype, shape = port.view.shape, dynamic_axes = varying }
end

---@param program Program
---@return table[]
local function describe_kernels(program)
  local function_of, library, libm_calls = symbols.of(program).function_of, prelude.library(program), {}
  return list.map(program.calls, function(node)
    local kernel, own = program.kernels[node], function_of[node]
    if not libm_calls[own] then
      local texts = list.map(kernel.parts or { node }, function(part)
        return program.kernels[part].text
      end)
      libm_calls[own] = library:inexact_calls(table.concat(texts))
    end
    return {
      name = symbols.label(node),
      ["function"] = own.name,
      kind = kernel.parts and "bands" or node.kind,
      nodes = source_names(node),
      tier = kernel.obstacle and "scalar" or "vector",
      reason = kernel.obstacle and kernel.obstacle.reason,
      advice = kernel.obstacle and kernel.obstacle.advice,
      macs = kernel.macs,
      libm = libm_calls[own],
    }
  end)
end

---@param program Program
---@return table<string, integer>
function summary.memory(program)
  local memory = program.memory
  return {
    arena_bytes = memory.arena_bytes,
    live_bytes = memory.live_bytes,
    scratch_bytes = memory.scratch_bytes,
    weight_bytes = program.weights.bytes,
    workspace_bytes = memory.workspace_bytes,
  }
end

---@param program Program
---@return table
function summary.of(program)
  local memory, macs, rewrites = program.memory, 0, {}
  for _, node in ipairs(program.calls) do
    macs = macs + program.kernels[node].macs * program.repeats[node]
    for _, rule in ipairs(node.rules or {}) do
      rewrites[#rewrites + 1] = { rule = rule, nodes = source_names(node), exact = program.rules[rule].exact }
    end
  end
  return {
    inputs = list.map(program.inputs, summary.port),
    outputs = list.map(program.outputs, summary.port),
    partitions = list.map(program.cuts, function(cut)
      return { node = cut.node.name, op = cut.node.op, max_extent = cut.bound }
    end),
    macs = macs,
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
    nodes = list.map(program.source_nodes, function(node)
      local plan = program.plans[node]
      return { name = node.name, op = node.op, dtype = plan.dtype, reason = plan.reason }
    end),
    kernels = describe_kernels(program),
    rewrites = rewrites,
  }
end

return summary
