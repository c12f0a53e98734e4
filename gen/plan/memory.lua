-- Lays out the workspace: the locks, the arena, which holds the tensors between kernels, each worker's
-- scratch, and last the state and the seed. The entries and the targets take turns in one arena.
local Kernel = require("kernels.kernel")
local dtypes = require("ir.dtypes")
local graph = require("ir.graph")
local inside_ports = require("plan.inside_ports")
local integers = require("base.integers")
local leads = require("plan.leads")
local list = require("base.list")
local overlapping = require("ir.memory.overlapping")
local placement = require("ir.memory.placement")
local tensor = require("ir.tensor")

---@class MemoryPlan
---@field buffers Placed[] whose steps count the entry function's kernel calls from 0
---@field ports table<Tensor, Placed>? those of them that are inputs and outputs, with --io_in_workspace
---@field calls_directly boolean no hook shares out a kernel's tasks, so they run in order, on little stack
---@field alignment integer of the arena and of its tensors
---@field lock_bytes integer for the run, and for each worker that a hook may bring
---@field arena_start integer from which the other places count
---@field arena_bytes integer
---@field live_bytes integer
---@field shares_scratch boolean the one worker's scratch starts the arena, as far as each call needs it
---@field scratch_start integer
---@field scratch_bytes integer for each worker
---@field state_start integer of two copies of the state, and then the notes on them
---@field state_bytes integer of one copy
---@field newer_bytes integer to note the newer copy: once, or with named entries for each state
---@field lengths_start integer of those of the state, and a note on them
---@field in_place_start integer of the states that have only one copy
---@field in_place_bytes integer
---@field draws_start integer of the seed, the count of runs and the notes on them
---@field state_offsets integer[] of each pair in its first copy, from `state_start`
---@field entries { buffers: Placed[], arena_bytes: integer }[]
---@field workspace_bytes integer with room to align it
---@field port_bytes integer of the inputs and outputs that the caller holds, in the entry with the most
---@field ram_bytes integer those and the workspace
---@field is_mapped boolean NAME_run's workspace is too large for a static array

local LOCK_BYTES = 128 -- x86 fetches its 64-byte lines in pairs
local CACHELESS_LOCK_BYTES = Kernel.ALIGNMENT // 2
local WORD_BYTES, DRAWS_BYTES, MOST_STATIC_BYTES = 8, 32, 1 << 30

---@param entry Entry
---@param schedules Schedule[]
---@param ports Placed[] those that lie in the arena, whose lifetimes this extends
---@return Placed[]
local function lifetimes(entry, schedules, ports)
  local buffers, by_tensor, step = list.slice(ports), {}, schedules[1].sequences[entry].first_call
  for _, port in ipairs(ports) do
    by_tensor[port.tensor] = port
  end
  local function touch(source, touched, at)
    local root = tensor.root(source.tensor)
    if root.role == "temporary" and not by_tensor[root] then
      by_tensor[root] = { tensor = root, bytes = tensor.bytes(root), first = at, last = at }
      buffers[#buffers + 1] = by_tensor[root]
    end
    local buffer = by_tensor[root]
    if buffer then
      buffer.first, buffer.last = math.min(buffer.first, at), math.max(buffer.last, at)
      touched[#touched + 1] = { buffer = buffer, lasts = source.tensor ~= root or root.role ~= "temporary" }
    end
  end
  local function visit(nodes)
    local touched = {}
    for _, node in ipairs(nodes) do
      local kernel, start, inside = schedules[1].kernels[node], step, {}
      for _, schedule in ipairs(schedules) do
        for _, source in ipairs(kernel and schedule.kernels[node].operands or graph.reads(node)) do
          touch(source, inside, step)
        end
      end
      step = step + (kernel and 1 or 0)
      for _, block in ipairs(kernel and {} or graph.blocks(node)) do
        list.extend(inside, visit(block))
      end
      -- What comes into a loop, or is filled a part at a time, must last through all of its turns.
      for _, use in ipairs(node.kind == "loop" and inside or {}) do
        if use.buffer.first < start or use.lasts then
          use.buffer.first, use.buffer.last =
            math.min(use.buffer.first, start), math.max(use.buffer.last, step - 1)
        end
      end
      list.extend(touched, inside)
    end
    return touched
  end
  visit(entry.nodes)
  local rank = list.inverse(buffers)
  table.sort(buffers, function(a, b)
    return a.first < b.first or a.first == b.first and rank[a] < rank[b]
  end)
  return buffers
end

---@param sequence { calls: Node[], first_call: integer }
---@param kernels table<Node, Kernel>
---@return Placed[] the scratch of each call that has any
local function scratch_of(sequence, kernels)
  return list.collect(list.range(1, #sequence.calls), function(place)
    local bytes, step = kernels[sequence.calls[place]].scratch_bytes, sequence.first_call + place - 1
    return bytes > 0 and { bytes = bytes, first = step, last = step } or nil
  end)
end

---@param entry Entry
---@return integer
local function port_bytes(entry)
  local bytes = 0
  for _, port in ipairs(list.join(entry.inputs, entry.outputs)) do
    bytes = bytes + inside_ports.bytes(port)
  end
  return bytes
end

---The states that grow in place come last, so that their untouched pages lie together.
---@param module Module
---@param memory MemoryPlan
---@return integer where they end
local function place_states(module, memory)
  local function place(are_in_place, start)
    local bytes = 0
    for index, state in ipairs(module.states) do
      if (state.is_in_place and not state.is_replaced or false) == are_in_place then
        local dtype = state.input.view.dtype
        local own = tensor.checked_size(dtype, state.room) * dtypes[dtype].bytes --[[@as integer]]
        memory.state_offsets[index], bytes = start + bytes, bytes + integers.round_up(own, Kernel.ALIGNMENT)
      end
    end
    return bytes
  end
  memory.state_bytes = place(false, 0)
  memory.newer_bytes = integers.round_up(module.faces and #module.states or 1, WORD_BYTES)
  local both_copies = module.states[1] and 2 * memory.state_bytes + memory.newer_bytes + WORD_BYTES or 0
  memory.lengths_start = memory.state_start + both_copies
  local lengths = module.lengths
  memory.draws_start = memory.lengths_start + (lengths[1] and (#lengths + 1) * WORD_BYTES or 0)
  local notes_end = memory.draws_start + (module.draws and DRAWS_BYTES or 0)
  memory.in_place_start = integers.round_up(notes_end, Kernel.ALIGNMENT)
  memory.in_place_bytes = place(true, memory.in_place_start - memory.state_start)
  return memory.in_place_bytes > 0 and memory.in_place_start + memory.in_place_bytes or notes_end
end

---@param program Program
return function(program)
  local module, threads = program.module, program.settings.max_threads
  local memory = { buffers = {}, entries = {}, state_offsets = {} }
  memory.arena_bytes, memory.live_bytes, memory.scratch_bytes = 0, 0, 0
  local first = program.schedule
  memory.shares_scratch = first.target.pixel_tiles ~= nil and threads == 1
  local holds_ports = program.settings.io_in_workspace
  memory.calls_directly = holds_ports and memory.shares_scratch
  memory.alignment = memory.calls_directly and WORD_BYTES or Kernel.ALIGNMENT
  memory.ports = holds_ports and {} or nil
  for index, entry in ipairs(module.entries) do
    local ports = holds_ports and inside_ports.buffers(entry, first.sequences[entry]) or {}
    local buffers = lifetimes(entry, program.schedules, ports)
    local scratch = memory.shares_scratch and scratch_of(first.sequences[entry], first.kernels) or {}
    local bytes = placement.assign(buffers, memory.alignment, scratch)
    if holds_ports and threads == 1 then
      leads(entry, program.schedules, buffers)
      bytes = overlapping(buffers, memory.alignment, scratch, bytes)
    end
    for _, port in ipairs(ports) do
      memory.ports[port.tensor] = port
    end
    memory.entries[index] = { buffers = buffers, arena_bytes = bytes }
    memory.arena_bytes = math.max(memory.arena_bytes, bytes)
    memory.live_bytes = math.max(memory.live_bytes, math.min(placement.live_bytes(buffers), bytes))
    memory.port_bytes = math.max(memory.port_bytes or 0, holds_ports and 0 or port_bytes(entry))
    list.extend(memory.buffers, buffers)
  end
  for _, schedule in ipairs(program.schedules) do
    for _, node in ipairs(schedule.calls) do
      memory.scratch_bytes = math.max(memory.scratch_bytes, schedule.kernels[node].scratch_bytes)
    end
  end
  local arena_end = integers.round_up(memory.arena_bytes, memory.alignment) --[[@as integer]]
  memory.scratch_start = memory.shares_scratch and 0 or arena_end
  memory.state_start = math.max(arena_end, memory.scratch_start + threads * memory.scratch_bytes)
  memory.lock_bytes = memory.calls_directly and WORD_BYTES
    or memory.shares_scratch and CACHELESS_LOCK_BYTES
    or LOCK_BYTES
  memory.arena_start = (memory.calls_directly and 1 or 1 + threads) * memory.lock_bytes
  local used_bytes = memory.arena_start + place_states(module, memory)
  memory.workspace_bytes = used_bytes + memory.alignment
  memory.ram_bytes = memory.workspace_bytes + memory.port_bytes
  memory.is_mapped = memory.workspace_bytes > MOST_STATIC_BYTES
  program.memory = memory
end
