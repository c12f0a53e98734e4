-- Plans a layer of bytes for a core without a cache. A task is one or two pixels, which meet all the weights
-- in order, so nothing is cut into blocks and scratch holds only those pixels' windows.
local Kernel = require("kernels.kernel")
local constants = require("ir.constants")
local contraction = require("ir.contraction")
local dense = require("kernels.pixels.dense")
local depthwise = require("kernels.pixels.depthwise")
local integers = require("base.integers")
local list = require("base.list")
local pixel_layer = require("ir.pixel_layer")

---@param node Node
---@param target Target
---@return Kernel? nil for any other node or target
return function(node, target)
  local problem = target.pixel_tiles and pixel_layer.of(node)
  if not problem then
    return nil
  end
  local kernel, zero = Kernel.new(target, node), constants.values(node.zero)[1] --[[@as integer]]
  local is_depthwise, pixels = node.kind == "window", problem.rows --[[@as integer]]
  local path, plan, at_once = (is_depthwise and depthwise or dense)(kernel, problem, zero)
  local depth = is_depthwise and list.product(node.geometry.kernel) or problem.depth
  kernel.macs = node.output:count() * depth --[[@as integer]]
  kernel.declined = node.winograd and "integer_winograd"
  kernel.cycles = kernel.macs + contraction.epilogue_cycles(node, target)
  local width = problem.axes[#problem.axes].extent --[[@as integer]]
  local lines = width % at_once == 0 and 1 or at_once
  kernel.blocks = {
    count = integers.ceil_div(pixels // width, lines) --[[@as integer]],
    tasks = width * lines // at_once,
    lines = function(block)
      return block * lines, block * lines + lines - 1
    end,
  }
  function kernel.sweep()
    return {
      axes = problem.row_axes[#problem.row_axes],
      count = integers.ceil_div(pixels, at_once),
      step = function(task)
        return node, task * at_once, task * at_once + at_once - 1
      end,
    }
  end
  return kernel:expand(path, plan)
end
