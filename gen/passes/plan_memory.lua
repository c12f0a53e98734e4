-- Lays out the workspace: the arena, which holds the tensors between kernels, then each worker's scratch,
-- and last the state. The gears take turns in one arena.
local Kernel = require("kernels.kernel")
local gears = require("gears")
local graph = require("ir.graph")
local list = require("ir.list")
local placement = require("ir.placement")
local tensor = require("ir.tensor")

---@class MemoryPlan
---@field buffers Placed[] whose steps count the entry function's kernel calls from 0
---@field arena_bytes integer
---@field live_bytes integer
---@field scratch_start integer
---@field scratch_bytes integer for each worker
---@field state_start integer of two copies of the state, and then the byte that says which is the newer
---@field state_bytes integer of one copy
---@field state_offsets integer[] of each pair in a copy
---@field gears { buffers: Placed[], arena_bytes: integer }[]
---@field workspace_bytes integer with room to align it

---@param gear Gear
---@return Placed[]
local function lifetimes(gear)
  local program, buffers, by_tensor, step = gear.program, {}, {}, gear.first_call
  local function touch(source, touched, at)
    local root = tensor.root(source.tensor)
    if root.role == "temporary" then
      if not by_tensor[root] then
        by_tensor[root] = { tensor = root, bytes = tensor.bytes(root), first = at, last = at }
        buffers[#buffers + 1] = by_tensor[root]
      end
      by_tensor[root].last = math.max(by_tensor[root].last, at)
      touched[#touched + 1] = { buffer = by_tensor[root], moves = source.tensor ~= root }
    end
  end
  local function visit(nodes)
    local touched = {}
    for _, node in ipairs(nodes) do
      local kernel, start, inside = program.kernels[node], step, {}
      for _, source in ipairs(kernel and kernel.operands or graph.reads(node)) do
        touch(source, inside, step)
      end
      step = step + (kernel and 1 or 0)
      for _, block in ipairs(kernel and {} or graph.blocks(node)) do
        list.extend(inside, visit(block))
      end
      -- What comes into a loop, or is filled a part at a time, must last through all of its turns.
      for _, use in ipairs(node.kind == "loop" and inside or {}) do
        if use.buffer.first < start or use.moves then
          use.buffer.first, use.buffer.last =
            math.min(use.buffer.first, start), math.max(use.buffer.last, step - 1)
        end
      end
      list.extend(touched, inside)
    end
    return touched
  end
  visit(program.nodes)
  local rank = list.inverse(buffers)
  table.sort(buffers, function(a, b)
    return a.first < b.first or a.first == b.first and rank[a] < rank[b]
  end)
  return buffers
end

---@param program Program
return function(program)
  local memory = { buffers = {}, gears = {}, state_offsets = {} }
  memory.arena_bytes, memory.live_bytes, memory.scratch_bytes, memory.state_bytes = 0, 0, 0, 0
  for index, gear in ipairs(gears.of(program)) do
    local buffers = lifetimes(gear)
    memory.gears[index] = { buffers = buffers, arena_bytes = placement.assign(buffers, Kernel.ALIGNMENT) }
    memory.arena_bytes = math.max(memory.arena_bytes, memory.gears[index].arena_bytes)
    memory.live_bytes = math.max(memory.live_bytes, placement.live_bytes(buffers))
    list.extend(memory.buffers, buffers)
  end
  for _, node in ipairs(program.calls) do
    memory.scratch_bytes = math.max(memory.scratch_bytes, program.kernels[node].scratch_bytes)
  end
  for index, state in ipairs(program.states) do
    memory.state_offsets[index] = memory.state_bytes
    memory.state_bytes = memory.state_bytes
      + Kernel.round_up(tensor.bytes(state.input.view.tensor), Kernel.ALIGNMENT)
  end
  memory.scratch_start = Kernel.round_up(memory.arena_bytes, Kernel.ALIGNMENT)
  memory.state_start = memory.scratch_start + program.settings.max_threads * memory.scratch_bytes
  local both_states = program.states[1] and 2 * memory.state_bytes + 1 or 0
  memory.workspace_bytes = memory.state_start + both_states + Kernel.ALIGNMENT
  program.memory = memory
end
