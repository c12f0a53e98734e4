-- The inputs and outputs as buffers of the arena, for --io_in_workspace.
local S = require("ir.size")
local errors = require("base.errors")
local list = require("base.list")
local tensor = require("ir.tensor")

local inside_ports = {}

---@param module Module
---@return string? why they cannot lie there, with the remedy
function inside_ports.obstacle(module)
  if module.faces then
    return "the description has several entries; build one with --entry, or drop the setting"
  elseif module.gear_parameters then
    return "the build has gears; build each by itself, or drop the setting"
  end
  local varying = list.find(list.join(module.inputs, module.outputs), function(port)
    return S.symbols(port.view:sizes())[1] ~= nil
  end)
  return varying
    and errors.format("a run decides the shape of %q; fix its sizes, or drop the setting", varying.name)
end

---@param entry Entry the only one
---@param calls integer
---@return Placed[] each input alive at the first call, and each output at the last
function inside_ports.buffers(entry, calls)
  local function alive_at(step)
    return function(port)
      local owner = port.view.tensor
      return { tensor = owner, bytes = tensor.bytes(owner), first = step, last = step }
    end
  end
  return list.join(
    list.map(entry.inputs, alive_at(0)),
    list.map(entry.outputs, alive_at(math.max(calls - 1, 0)))
  )
end

return inside_ports
