-- Non-maximum suppression. How many boxes it keeps always depends on the data.
local S = require("ir.size")
local common = require("ops.common")
local cuts = require("ops.cuts")
local dtypes = require("ir.dtypes")
local limits = require("base.limits")
local registry = require("ops.registry")
local view = require("ir.view")

local define = registry.family("Ordering")

---@param b Builder
---@param x View?
---@param what string
---@return View? threshold a float32 of rank 0
local function threshold(b, x, what)
  return x and x:count() ~= 0 and b:cast(common.scalar(x, what), "float32") or nil
end

define("NonMaxSuppression", "selection", {
  inputs = "FFiff",
  attributes = { center_point_box = registry.choice(0, 1) },
  note = "Makes an extent. Of equal scores the earlier wins; NaN is the largest.",
  lower = function(b, node, boxes, scores, most_input, iou_threshold, score_threshold)
    common.check_rank(boxes, "boxes", 3, 3)
    common.check_rank(scores, "scores", 3, 3)
    common.demand(
      dtypes[boxes.dtype].compute == "float32" and dtypes[scores.dtype].compute == "float32",
      "its boxes and scores must not be float64"
    )
    local batches, classes, count = table.unpack(scores.shape)
    boxes = common.check_shape(boxes, "boxes", { batches, count, 4 })
    common.demand(S.high(count) <= limits.boxes, "it has more than %d boxes", limits.boxes)
    local what, is_given = "max_output_boxes_per_class", most_input and most_input:count() ~= 0
    local most =
      S.clamp(is_given and common.sizes(b, common.scalar(most_input, what), what)[1] or 0, 0, count)
    local most_kept = cuts.range(b, most, count)
    local natural = S.high(batches * classes) * most_kept
    local cut = cuts.new(b, natural)
    if natural == 0 then
      return b:fill("int64", { 0, 3 }, 0)
    end
    local kept = b:allocate("int64", { 3 * (cut.bound + 1) + S.high(count) + 3 * most_kept })
    b:append({
      kind = "suppress",
      input = scores,
      boxes = boxes,
      most_kept = most,
      most_overlap = threshold(b, iou_threshold, "iou_threshold") or b:fill("float32", {}, 0),
      least_score = threshold(b, score_threshold, "score_threshold"),
      room = cut.bound,
      has_centres = node.center_point_box == 1,
      output = kept,
    })
    local found = cuts.within(
      b,
      cut,
      b:measure(kept:select(1, 3 * cut.bound), 0, S.least(batches * classes * count, natural))
    )
    return view.dense(kept.tensor, { found, 3 })
  end,
})
