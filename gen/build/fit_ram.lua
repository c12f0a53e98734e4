-- Meets --max_ram by running ever smaller maps in bands, and by keeping the inputs and outputs in the
-- workspace. Nothing that it tries changes a bit.
local errors = require("base.errors")
local list = require("base.list")
local tensor = require("ir.tensor")
local wording = require("base.wording")

-- Each attempt compiles the model again, so it lowers the limit on whole maps by at least a quarter.
local STEP, MOST_ATTEMPTS, MOST_NAMED = 0.75, 12, 4

---@param program Program
---@return string[] what is in RAM at the call that needs the most, from the largest down
local function largest_parts(program)
  local memory, schedule, fullest, most = program.memory, program.schedule, {}, -1
  for place, node in ipairs(schedule.calls) do
    local scratch = schedule.kernels[node].scratch_bytes * program.settings.max_threads
    local parts = {
      { name = "scratch", bytes = scratch },
      { name = "the inputs and outputs", bytes = memory.port_bytes },
    }
    local bytes = scratch
    for _, buffer in ipairs(memory.buffers) do
      if buffer.first < place and place <= buffer.last + 1 then
        local name = errors.quote((buffer.tensor.value or buffer.tensor).name)
        parts[#parts + 1], bytes = { name = name, bytes = buffer.bytes }, bytes + buffer.bytes
      end
    end
    fullest, most = bytes > most and parts or fullest, math.max(bytes, most)
  end
  fullest[#fullest + 1] = { name = "the state", bytes = 2 * memory.state_bytes + memory.in_place_bytes }
  local ranked = list.sorted(fullest, function(part)
    return -part.bytes
  end)
  return list.collect(list.slice(ranked, 1, math.min(#ranked, MOST_NAMED)), function(part)
    return part.bytes > 0 and ("%s (%s)"):format(part.name, wording.bytes(part.bytes)) or nil
  end)
end

---@param program Program
---@return integer[] the bytes of the tensors between its layers, also in bands, from the largest down
local function map_sizes(program)
  local sizes = list.collect(program.module:nodes(), function(node)
    local owner = node.output and node.output:root()
    return owner and owner.role == "temporary" and tensor.bytes(owner) or nil
  end)
  for _, call in ipairs(program.schedule.calls) do
    for _, layer in ipairs(call.by_lines and call.body or {}) do
      sizes[#sizes + 1] = layer.output.tensor.role == "private" and tensor.bytes(layer.output.tensor) or nil
    end
  end
  return list.sorted(sizes, function(bytes)
    return -bytes
  end)
end

---Bands come first, because they leave the caller's side as it is.
---@param program Program as it is without that setting
---@param again fun(whole_map_bytes: integer): Program with all larger maps in bands, where they can be
---@param plan fun(module: Module, settings: Settings): Program
---@return Program the first that fits, or else the smallest
---@return string? problem if none does
return function(program, again, plan)
  local room, best, limit = program.settings.max_ram, program, math.huge
  if not room then
    return program
  end
  local may_move_ports = not program.settings.io_in_workspace
  local function consider(other)
    if other.memory.ram_bytes <= room then
      best = other
      return true
    elseif best.memory.ram_bytes > room then
      local moved = may_move_ports
        and plan(other.module, list.changed(other.settings, { io_in_workspace = true }))
      for _, each in ipairs({ other, moved or nil }) do
        best = each.memory.ram_bytes < best.memory.ram_bytes and each or best
      end
    end
    return best.memory.ram_bytes <= room and program.memory.port_bytes > room
  end
  local attempts, is_settled = 0, consider(program)
  for _, bytes in ipairs(map_sizes(program)) do
    if not is_settled and bytes <= limit * STEP and attempts < MOST_ATTEMPTS then
      is_settled, limit, attempts = consider(again(bytes - 1)), bytes, attempts + 1
    end
  end
  if best.memory.ram_bytes <= room and best.memory.ports and may_move_ports then
    local notice = "to meet --max_ram, --io_in_workspace is on: the workspace holds the inputs and outputs, "
      .. "so call %s_invoke, because %s_run needs %d bytes more for your own copies"
    local stem = program.settings.name .. (program.module.faces and "_ENTRY" or "")
    errors.notice(notice, stem, stem, program.memory.port_bytes)
  end
  if best.memory.ram_bytes <= room then
    return best
  end
  local has_strassen = list.find(best.schedule.calls, function(node)
    return node.strassen_pairs ~= nil
  end)
  return best,
    ("--max_ram is %d, but the least that ingot can plan is %d bytes, chiefly for %s; %s%s"):format(
      room,
      best.memory.ram_bytes,
      table.concat(largest_parts(best), ", "),
      program.settings.max_threads > 1 and "add --max_threads 1, or raise it"
        or "raise it, or make those smaller",
      has_strassen and ". With --knob=arithmetic=direct, its large products need less scratch" or ""
    )
end
