-- Non-maximum suppression. How many boxes it keeps always depends on the data.
local E = require("ir.expr")
local common = require("ops.common")
local cuts = require("ops.cuts")
local dtypes = require("ir.dtypes")
local elements = require("ops.extents.elements")
local extents = require("ops.extents")
local limits = require("base.limits")
local list = require("base.list")
local registry = require("ops.registry")

local define = registry.family("Ordering")

---@param b Builder
---@param x View?
---@param what string
---@return View? threshold a float32 of rank 0
local function threshold(b, x, what)
  return x and x:count() > 0 and b:cast(common.scalar(x, what), "float32") or nil
end

define("NonMaxSuppression", "selection", {
  inputs = "FFiff",
  attributes = { center_point_box = registry.choice(0, 1) },
  note = "Needs run-time extents. Of equal scores the earlier wins; NaN is the largest.",
  lower = function(b, node, boxes, scores, most_input, iou_threshold, score_threshold)
    common.check_rank(boxes, "boxes", 3, 3)
    common.check_rank(scores, "scores", 3, 3)
    common.demand(
      dtypes[boxes.dtype].compute == "float32" and dtypes[scores.dtype].compute == "float32",
      "its boxes and scores must not be float64"
    )
    local of_boxes, of_scores = extents.of(boxes), extents.of(scores)
    local batches, count =
      extents.agreed(b, of_boxes[1], of_scores[1]), extents.agreed(b, of_boxes[2], of_scores[3])
    common.demand(count.high <= limits.boxes, "it has more than %d boxes", limits.boxes)
    local sizes, corners = { batches, of_scores[2], count }, extents.agreed(b, of_boxes[3], extents.fixed(4))
    local most = extents.fixed(0)
    if most_input and most_input:count() > 0 then
      common.scalar(most_input, "max_output_boxes_per_class")
      most = elements.of(most_input)[1]
    end
    local per_class = math.max(math.min(most.high, count.high), 0)
    local natural = batches.high * of_scores[2].high * per_class
    local bound = cuts.bound(b, natural)
    if natural == 0 then
      return b:fill("int64", { 0, 3 }, 0)
    end
    local kept = b:allocate("int64", { 3 * (bound + 1) + count.high + 3 * per_class })
    local limit = extents.computed(b, E.clamp(extents.value(most), 0, per_class), per_class)
    b:append({
      kind = "suppress",
      input = extents.resized(b, scores, extents.bounds(sizes)),
      boxes = extents.resized(b, boxes, extents.bounds({ batches, count, corners })),
      sizes = extents.vector(b, list.join(sizes, { limit })),
      most_overlap = threshold(b, iou_threshold, "iou_threshold") or b:fill("float32", {}, 0),
      least_score = threshold(b, score_threshold, "score_threshold"),
      room = bound,
      has_centres = node.center_point_box == 1,
      output = kept,
    })
    local found = cuts.within(b, kept:select(1, 3 * bound), bound, natural)
    local triples = kept:slice(1, 0, 3 * bound):split_axis(1, { bound, 3 })
    return extents.attach(b, triples, { found, extents.fixed(3) })
  end,
})
