-- The kernel of non-maximum suppression. It sorts lazily, so its work follows the boxes that pass the
-- threshold and ends when a class has enough. It is one task, so it works inside its output: scratch would
-- be set aside for every thread.
local Formula = require("kernels.text.formula")
local Kernel = require("kernels.kernel")
local c = require("kernels.text.c")
local list = require("base.list")

local HELPERS = [[
typedef struct {
    float top, left, bottom, right, area;
} detection;

/* A key that orders boxes by their scores, and equal ones from the first to the last. */
static inline uint64_t detection_rank(float score, ptrdiff_t box) {
    const uint32_t bits = score != score ? 0x7fc00000 : f32_bits(score + 0.0f);
    return (uint64_t)(bits >> 31 ? ~bits : bits | 0x80000000) << 32 | (uint32_t)~box;
}

/* Puts a key into a hole in a heap whose root is the largest. */
static inline void detection_sift(uint64_t *heap, ptrdiff_t size, ptrdiff_t hole, uint64_t key) {
    for (ptrdiff_t child; (child = 2 * hole + 1) < size; hole = child) {
        child += child + 1 < size && heap[child] < heap[child + 1];
        if (heap[child] < key) break;
        heap[hole] = heap[child];
    }
    heap[hole] = key;
}

/* Whether the intersection over the union is above the threshold. An empty box overlaps nothing. */
static inline bool detections_overlap(const detection *a, const detection *b, float threshold) {
    const float top = a->top > b->top ? a->top : b->top, left = a->left > b->left ? a->left : b->left;
    const float height = (a->bottom < b->bottom ? a->bottom : b->bottom) - top;
    const float width = (a->right < b->right ? a->right : b->right) - left;
    if (!((height > 0) & (width > 0))) return false;
    const float shared = f32_unfused(height * width), either = a->area + b->area - shared;
    return either > 0 && shared / either > threshold;
}
]]

---@param node Node
---@param _ Choices
---@param target Target
---@return Kernel
return function(node, _, target)
  local kernel, scores = Kernel.new(target), node.input
  local function element(source, role, ...)
    local terms = list.map({ ... }, function(position, axis)
      return c.times(position, source.strides[axis])
    end)
    return Formula.widened(("%s[%s]"):format(kernel:pointer(source, role), c.sum(terms)), source.dtype)
  end
  kernel.definitions = { HELPERS }
  kernel.obstacle = {
    reason = "each box depends on those kept before it",
    advice = "raise the score threshold, or lower the number of boxes for each class",
  }
  kernel.tasks, kernel.cycles = 1, scores:count() * 4
  return kernel:expand("selection/suppress", {
    score = element(scores, "scores", "batch", "label", "box"),
    numbers = list.map({ "0", "1", "2", "3" }, function(place)
      return element(node.boxes, "boxes", "batch", "box", place)
    end),
    sizes = list.map(list.range(1, 4), function(place)
      return kernel:size(node.sizes, place)
    end),
    most_overlap = element(node.most_overlap, "most_overlap"),
    least_score = node.least_score and element(node.least_score, "least_score") or false,
    has_centres = node.has_centres,
    output = kernel:pointer(node.output, "output"),
    room = node.room,
    most_boxes = scores.shape[3],
  })
end
