-- Finds where a kernel may write its output over an input that nothing reads after it. The output must start
-- so far before the input that what has been written never reaches what is still to be read.
local S = require("ir.size")
local dtypes = require("ir.dtypes")
local graph = require("ir.graph")
local list = require("base.list")

---The order in which a kernel works. A position counts over the leading axes of a node's output.
---@class Sweep
---@field axes integer how many of those
---@field count integer of steps
---@field step fun(step: integer): Node, integer, integer who computes which positions; the last may overhang

-- Each position is visited.
local MOST_POSITIONS = 1 << 17

---@param node Node
---@param source View
---@param axes integer
---@param is_window boolean whether the source is read through the node's window
---@return fun(position: integer): integer, integer the first byte that it may touch, and their end
local function reach_of(node, source, axes, is_window)
  local bytes, corner = dtypes[source.dtype].bytes, source
  for axis = 1, axes do
    corner = corner:slice(axis, 0, 1)
  end
  local lowest, highest = corner:reach()
  return function(position)
    local low, high = lowest, highest
    for axis = axes, 1, -1 do
      local extent, stride, top = node.output.shape[axis], source.strides[axis], source.shape[axis] - 1
      local first = position % extent ---@type Size
      local last = first
      if is_window and axis > 1 then
        first = first * node.geometry.strides[axis - 1] - node.geometry.pads[axis - 1]
        last = first + graph.window_reach(node.geometry, axis - 1, 1) - 1
      end
      first, last = S.clamp(first, 0, top) * stride, S.clamp(last, 0, top) * stride
      low, high = low + S.least(first, last), high + S.most(first, last)
      position = position // extent --[[@as integer]]
    end
    return S.high(low) * bytes, (S.high(high) + 1) * bytes
  end
end

---@param node Node
---@param subject Tensor
---@param axes integer
---@return function[]? the reach of each of its reads of the tensor, unless one may go anywhere
local function reads_of(node, subject, axes)
  local reaches, is_anywhere = {}, graph.gathers_from(node, subject)
  local has_window = node.geometry ~= nil
  for _, source in ipairs(graph.reads_of(node, subject)) do
    is_anywhere = is_anywhere or source == node.weights or source == node.zero or source.tensor ~= subject
    -- The input's view may serve the epilogue too, so only its first use is the window's.
    local is_window = has_window and source == node.input
    has_window = has_window and not is_window
    reaches[#reaches + 1] = not is_anywhere and reach_of(node, source, axes, is_window) or nil
  end
  return not is_anywhere and reaches or nil
end

---@param kernel Kernel
---@param subject Tensor that it reads
---@return integer? bytes
local function lead_over(kernel, subject)
  local nodes, sweep = kernel.parts or { kernel.node }, kernel.sweep and kernel.sweep()
  if not sweep then
    return nil
  end
  local reads, positions, writer = {}, {}, nodes[#nodes]
  for _, node in ipairs(nodes) do
    positions[node] = list.product(node.output.shape, 1, sweep.axes)
    reads[node] = S.are_fixed(graph.sizes(node)) and reads_of(node, subject, sweep.axes)
    if not reads[node] or positions[node] > MOST_POSITIONS then
      return nil
    end
  end
  local writes, written, lead = reach_of(writer, writer.output, sweep.axes, false), 0, 0
  for step = 0, sweep.count - 1 do
    local node, first, last = sweep.step(step)
    last = math.min(last, positions[node] - 1)
    for position = first, node == writer and last or -1 do
      written = math.max(written, (select(2, writes(position))))
    end
    for _, reach in ipairs(reads[node]) do
      for position = first, last do
        lead = math.max(lead, written - reach(position))
      end
    end
  end
  return lead
end

---Sets the `leads` of the buffers. The tasks of each kernel that has a sweep must run in order.
---@param entry Entry
---@param schedules Schedule[]
---@param buffers Placed[]
return function(entry, schedules, buffers)
  local by_tensor, sequence = {}, schedules[1].sequences[entry]
  for _, buffer in ipairs(buffers) do
    by_tensor[buffer.tensor] = buffer
  end
  local runs_once = list.inverse(entry.nodes)
  for place, node in ipairs(sequence.calls) do
    local kernel, step = schedules[1].kernels[node], sequence.first_call + place - 1
    local output = runs_once[node]
      and kernel.sweep
      and by_tensor[(node.output or node.body[#node.body].output).tensor]
    if output and output.first == step then
      output.leads = {}
      for _, operand in ipairs(kernel.operands) do
        local input = by_tensor[operand.tensor]
        if input and input ~= output and input.last == step and input.tensor.role ~= "output" then
          local each = list.collect(schedules, function(schedule)
            return lead_over(schedule.kernels[node], input.tensor)
          end)
          output.leads[input] = #each == #schedules and math.max(table.unpack(each)) or nil
        end
      end
    end
  end
end
