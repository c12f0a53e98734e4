-- Lays out the report's memory plan: a rectangle for each buffer, its offset against the kernel calls.
local list = require("base.list")
local wording = require("base.wording")

local FRAME = { left = 90, right = 1190, top = 10, bottom = 330 }
local OFFSET_STEPS, MOST_CALL_TICKS = 4, 20

---@param number number
---@return string
local function coordinate(number)
  return ("%.2f"):format(number)
end

---@param program Program
---@return table drawing
return function(program)
  local calls, arena_bytes = math.max(#program.schedule.calls, 1), program.memory.arena_bytes
  local per_call = (FRAME.right - FRAME.left) / calls
  local per_byte = (FRAME.bottom - FRAME.top) / math.max(arena_bytes, 1)
  local rectangles = list.map(program.memory.buffers, function(buffer)
    return {
      buffer = buffer,
      x = coordinate(FRAME.left + buffer.first * per_call),
      y = coordinate(FRAME.bottom - (buffer.offset + buffer.bytes) * per_byte),
      width = coordinate((buffer.last - buffer.first + 1) * per_call),
      height = coordinate(buffer.bytes * per_byte),
    }
  end)
  local offsets = list.map(list.range(0, OFFSET_STEPS), function(step)
    local offset = arena_bytes * step // OFFSET_STEPS
    return { y = coordinate(FRAME.bottom - offset * per_byte), label = wording.bytes(offset) }
  end)
  local ticks = {}
  for call = 0, calls - 1, (calls + MOST_CALL_TICKS - 1) // MOST_CALL_TICKS do
    ticks[#ticks + 1] = { x = coordinate(FRAME.left + (call + 0.5) * per_call), label = call }
  end
  return { frame = FRAME, rectangles = rectangles, offsets = offsets, ticks = ticks }
end
