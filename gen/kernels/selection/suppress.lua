-- The kernel of non-maximum suppression. It sorts lazily, so its work follows the boxes that pass the
-- threshold and ends when a class has enough. It is one task, so it works inside its output: scratch would
-- be set aside for every thread.
local Formula = require("kernels.text.formula")
local Kernel = require("kernels.kernel")
local S = require("ir.size")
local list = require("base.list")

---@param node Node
---@param _ Choices
---@param target Target
---@return Kernel
return function(node, _, target)
  local kernel, scores = Kernel.new(target, node), node.input
  local function element(source, role, ...)
    return Formula.element(kernel:pointer(source, role), source, { ... })
  end
  kernel.obstacle = {
    reason = "each box depends on those kept before it",
    advice = "raise the score threshold, or lower the number of boxes for each class",
  }
  kernel.tasks, kernel.cycles = 1, S.high(scores:count()) * 4
  return kernel:expand("selection/suppress", {
    score = element(scores, "scores", "batch", "label", "box"),
    numbers = list.map(list.range(0, 3), function(place)
      return element(node.boxes, "boxes", "batch", "box", place)
    end),
    across = element(node.boxes, "boxes", "batch", "box", node.has_centres and 0 or 1),
    sizes = list.join(scores.shape, { node.most_kept }),
    most_overlap = element(node.most_overlap, "most_overlap"),
    least_score = node.least_score and element(node.least_score, "least_score") or false,
    has_centres = node.has_centres,
    output = kernel:pointer(node.output, "output"),
    room = node.room,
    heap_start = 3 * (node.room + 1),
    count_place = 3 * node.room,
    most_boxes = S.high(scores.shape[3]),
  })
end
