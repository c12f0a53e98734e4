-- The room of the inputs and outputs, and their buffers in the arena under --io_in_workspace.
local S = require("ir.size")
local list = require("base.list")
local tensor = require("ir.tensor")

local inside_ports = {}

---@param port Port
---@return integer its room. That of a frame, which has bytes, leaves no gaps between its rows
function inside_ports.bytes(port)
  return port.view:is_contiguous() and tensor.bytes(port.view.tensor) or S.high(port.view:count())
end

---@param entry Entry
---@param sequence { calls: Node[], first_call: integer }
---@return Placed[] each input alive at its first call, and each output at its last
function inside_ports.buffers(entry, sequence)
  local function alive_at(step)
    return function(port)
      return { tensor = port.view.tensor, bytes = inside_ports.bytes(port), first = step, last = step }
    end
  end
  return list.join(
    list.map(entry.inputs, alive_at(sequence.first_call)),
    list.map(entry.outputs, alive_at(sequence.first_call + math.max(#sequence.calls - 1, 0)))
  )
end

return inside_ports
