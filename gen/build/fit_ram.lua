-- Meets --max_ram by running ever smaller maps in bands. Nothing that it tries changes a bit.
local errors = require("base.errors")
local list = require("base.list")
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

---@param program Program as it is without that setting
---@param again fun(whole_map_bytes: integer): Program with all larger maps in bands, where they can be
---@return Program the first that fits, or else the smallest
---@return string? problem if none does
return function(program, again)
  local room, best, limit = program.settings.max_ram, program, math.huge
  if not room then
    return program
  end
  local sizes = list.sorted(list.field(program.memory.buffers, "bytes"), function(bytes)
    return -bytes
  end)
  local attempts = 0
  for _, bytes in ipairs(sizes) do
    if best.memory.ram_bytes > room and bytes <= limit * STEP and attempts < MOST_ATTEMPTS then
      local other = again(bytes - 1)
      best, limit, attempts =
        other.memory.ram_bytes < best.memory.ram_bytes and other or best, bytes, attempts + 1
    end
  end
  if best.memory.ram_bytes <= room then
    return best
  end
  return best,
    ("--max_ram is %d, but the least that ingot can plan is %d bytes, chiefly for %s; %s"):format(
      room,
      best.memory.ram_bytes,
      table.concat(largest_parts(best), ", "),
      program.settings.max_threads > 1 and "add --max_threads 1, or raise it"
        or "raise it, or make those smaller"
    )
end
