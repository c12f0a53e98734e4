-- Hands results with run-time extents to the caller: their elements side by side, and their actual shapes.
local extents = require("ops.extents")
local list = require("base.list")
local reshape = require("ops.extents.reshape")
local tensor = require("ir.tensor")
local view = require("ir.view")

local outputs = {}

---@param b Builder
---@param port Port
---@param value View
function outputs.write(b, port, value)
  port.extents = value.extents
  reshape.pack(b, value, view.dense(port.view.tensor, { value:count() }))
end

---@param b Builder
---@param ports Port[] the outputs
---@return Port?
function outputs.write_shapes(b, ports)
  local sizes = {}
  for _, port in ipairs(ports) do
    port.shape_start = port.extents and #sizes
    list.extend(sizes, port.extents or {})
  end
  if #sizes == 0 then
    return nil
  end
  local shapes = view.dense(tensor.new("output", "shapes", "int64", #sizes), { #sizes })
  for _, port in ipairs(ports) do
    if port.extents then
      b:assign(shapes:slice(1, assert(port.shape_start), #port.extents), extents.vector(b, port.extents))
    end
  end
  return { name = "shapes", view = shapes }
end

return outputs
