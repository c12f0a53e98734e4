-- The kernel that measures a tensor against its reference. It sums in float64, in which no square of a
-- float32 overflows.
local Formula = require("kernels.text.formula")
local Kernel = require("kernels.kernel")
local S = require("ir.size")
local c = require("kernels.text.c")
local dtypes = require("ir.dtypes")
local list = require("base.list")
local loops = require("kernels.text.loops")
local view = require("ir.view")

local probe = {}

---What it writes, in order. A figure named after a type counts the reference's values that overflow it.
probe.FIGURES = {
  "count",
  "lowest",
  "highest",
  "reference_squares",
  "reference_nans",
  "max_abs",
  "error_squares",
  "not_finite",
}
for _, dtype in ipairs(dtypes.narrow_floats) do
  table.insert(probe.FIGURES, dtype.name)
end

---@param node Node
---@param _ Choices
---@param target Target
---@return Kernel
function probe.kernel(node, _, target)
  local kernel, order = Kernel.new(target, node), node.reference:memory_order()
  local actual, reference = node.actual:permute(order), node.reference:permute(order)
  local shape = view.merged_shape({ actual, reference })
  local axes = list.map(shape, function(extent, axis)
    return loops.over("along_" .. axis - 1, 0, extent)
  end)
  local function element(source, role)
    return Formula.element(
      kernel:pointer(source, role),
      assert(source:try_reshape(shape)),
      loops.counters(axes)
    )
  end
  kernel.tasks, kernel.cycles = 1, S.high(actual:count()) * 8
  return kernel:expand("reductions/probe", {
    axes = axes,
    names = probe.FIGURES,
    figures = list.map(probe.FIGURES, function(name, place)
      return { name = name, place = place - 1 }
    end),
    overflows = list.map(dtypes.narrow_floats, function(dtype)
      return { dtype = dtype.name, least = c.literal("float64", dtype.overflow) }
    end),
    actual = element(actual, "actual"),
    reference = element(reference, "reference"),
    output = kernel:pointer(node.output, "output"),
  })
end

return probe
