-- The layers of bytes that a microcontroller takes a pixel or two at a time, with hardly any scratch.
local S = require("ir.size")
local contraction = require("ir.contraction")
local graph = require("ir.graph")
local list = require("base.list")

local pixel_layer = {}

---The channels that a depthwise layer takes at once.
pixel_layer.QUAD = 4

local WIDEST_WINDOW = 7

---@param node Node
---@return boolean
local function is_fixed(node)
  return S.are_fixed(node.geometry and node.geometry.pads or {})
    and not list.find(graph.views(node), function(source)
      return source.is_symbolic or source:count() == 0
    end)
end

---@param node Node
---@return Contraction? its axes and channels, if it is such a layer. Only the last two axes have windows
function pixel_layer.of(node)
  local has_bytes = node.zero and node.weights and node.weights.dtype == "int8"
  if not (has_bytes and node.zero:is_constant() and node.weights:is_constant() and is_fixed(node)) then
    return nil
  elseif node.geometry and #node.geometry.kernel > 2 then
    return nil
  elseif node.kind ~= "window" then
    local problem = contraction.of(node)
    return problem.batches == 1 and problem or nil
  end
  local problem = contraction.of(list.changed(node, { kind = "conv" }))
  local fits = problem.channels % pixel_layer.QUAD == 0
    and problem.channel_stride == 1
    and problem.axes[#problem.axes].kernel <= WIDEST_WINDOW
  return fits and problem or nil
end

return pixel_layer
