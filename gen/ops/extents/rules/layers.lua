-- Products, and the layers that treat each item of a batch by itself.
local bands = require("ops.extents.bands")
local common = require("ops.common")
local extents = require("ops.extents")
local list = require("base.list")
local rules = require("ops.extents.rules")
local take = require("ops.extents.take")

-- A band of a product should repay a turn of the loop, and the reading of all the weights.
local BAND_MACS, BAND_POSITIONS = 1 << 18, 24

---@param positions integer in one item of the batch
---@param weights View
---@return integer
local function fewest_items(positions, weights)
  positions = math.max(positions, 1)
  return math.max(
    BAND_MACS // math.max(weights:count(), 1) // positions,
    (BAND_POSITIONS - 1) // positions + 1
  )
end

---@param b Builder
---@param result View
---@param leading Size[] the sizes of its first axes
---@return View
local function with_leading(b, result, leading)
  local others = list.slice(extents.of(extents.plain(result)), #leading + 1)
  return extents.attach(b, result, list.join(leading, others))
end

---Both sides get zeros beyond the depth, since zero times whatever lies there need not be zero.
---@param b Builder
---@param left View
---@param left_axis integer
---@param right View
---@param right_axis integer
---@return View left
---@return View right
local function with_equal_depth(b, left, left_axis, right, right_axis)
  local depth = extents.agreed(b, extents.of(left)[left_axis], extents.of(right)[right_axis])
  local function padded(x, axis)
    local sizes = extents.of(x)
    local masked = extents.masked(b, extents.attach(b, x, list.with(sizes, axis, depth)), { axis }, 0)
    return extents.attach(b, masked, list.with(sizes, axis, extents.fixed(depth.high)))
  end
  return padded(left, left_axis), padded(right, right_axis)
end

rules.define("MatMul", {
  lower = function(b, _, ordinary, left, right)
    common.check_rank(left, "first input", 1)
    common.check_rank(right, "second input", 1)
    local left_rank, right_rank = #left.shape, #right.shape
    left, right = with_equal_depth(b, left, left_rank, right, math.max(right_rank - 1, 1))
    local rows, columns = extents.of(left)[left_rank - 1], right_rank > 1 and extents.of(right)[right_rank]
    local own = list.join({ rows }, { columns or nil })
    if left_rank > 1 and right_rank <= 2 then
      local axis = extents.varying(extents.of(left))[1] or 1
      local positions = list.product(left.shape, 1, left_rank - 1) // math.max(left.shape[axis], 1)
      local product = bands.run(b, {
        inputs = { left },
        axis = axis,
        rows = fewest_items(positions, right),
        lower = function(part)
          return ordinary(part, right)
        end,
      })
      return extents.attach(b, product, list.join(list.slice(extents.of(left), 1, left_rank - 2), own))
    elseif left_rank == 1 then
      local batch = list.slice(extents.of(right), 1, right_rank - 2)
      return extents.attach(b, ordinary(left, right), list.join(batch, own))
    end
    local operands, batch = extents.broadcast(b, { left, right }, 2)
    return extents.attach(b, ordinary(operands[1], operands[2]), list.join(batch, own))
  end,
})

rules.define("Gemm", {
  lower = function(b, node, ordinary, left, right, bias)
    common.check_rank(left, "A", 2, 2)
    common.check_rank(right, "B", 2, 2)
    local row_axis, column_axis = node.transA ~= 0 and 2 or 1, node.transB ~= 0 and 1 or 2
    left, right = with_equal_depth(b, left, 3 - row_axis, right, 3 - column_axis)
    local sizes = { extents.of(left)[row_axis], extents.of(right)[column_axis] }
    local has_rows = bias and #bias.shape == 2 and not extents.is(extents.of(bias)[1], 1)
    if bias then
      common.check_rank(bias, "C", 0, 2)
      local frame = extents.attach(b, b:fill(bias.dtype, extents.bounds(sizes), 0), sizes)
      local fitted, common_sizes = extents.broadcast(b, { frame, bias })
      local shape = list.map(fitted[2].shape, function(extent, axis)
        local place = axis + 2 - #bias.shape
        extents.agreed(b, common_sizes[place], sizes[place])
        return extent == 1 and 1 or sizes[place].high
      end)
      bias = extents.resized(b, fitted[2], shape)
    end
    local product = bands.run(b, {
      inputs = { left },
      axis = row_axis,
      result_axis = 1,
      rows = has_rows and left.shape[row_axis] or fewest_items(1, right),
      lower = function(part)
        return ordinary(part, right, bias)
      end,
    })
    return extents.attach(b, product, sizes)
  end,
})

rules.define("Conv, ConvTranspose", {
  takes = { 1 },
  lower = function(b, _, ordinary, x, weights, bias)
    rules.need_static(x, "input", list.range(2, #x.shape))
    local result = bands.run(b, {
      inputs = { x },
      axis = 1,
      result_axis = 1,
      rows = fewest_items(list.product(x.shape, 3), weights),
      lower = function(part)
        return ordinary(part, weights, bias)
      end,
    })
    return with_leading(b, result, { x.extents[1] })
  end,
})

---@param names string
---@param independent fun(node: Call, x: View): integer how many leading axes the operator never mixes
local function itemwise(names, independent)
  rules.define(names, {
    takes = { 1 },
    lower = function(b, node, ordinary, x, ...)
      local count = independent(node, x)
      rules.need_static(x, "input", list.range(count + 1, #x.shape))
      local results = table.pack(ordinary(x, ...))
      for index = 1, results.n do
        results[index] = results[index] and with_leading(b, results[index], list.slice(x.extents, 1, count))
      end
      return table.unpack(results, 1, results.n)
    end,
  })
end

itemwise("pool, DepthToSpace, GroupNormalization, InstanceNormalization, LRN, SpaceToDepth", function()
  return 1
end)

itemwise("BatchNormalization", function(node)
  return node.training_mode == 0 and node.output_count == 1 and node.opset >= 7 and 1 or 0
end)

rules.define("LayerNormalization, RMSNormalization", {
  takes = { 1 },
  lower = function(b, node, ordinary, x, scale, bias)
    local first = common.axis(node.axis, #x.shape)
    -- A scale or a bias that has one of the leading axes would have to match its extent.
    local static = math.min(first, #x.shape - math.max(#scale.shape, bias and #bias.shape or 0) + 1)
    rules.need_static(x, "input", list.range(static, #x.shape))
    return table.unpack(list.map({ ordinary(x, scale, bias) }, function(result)
      return with_leading(b, result, list.slice(x.extents, 1, first - 1))
    end))
  end,
})

rules.define("RoiAlign", {
  takes = { 2, 3 },
  lower = function(b, _, ordinary, x, rois, batch_indices)
    common.check_rank(rois, "rois", 2, 2)
    common.check_rank(batch_indices, "batch_indices", 1, 1)
    rules.need_static(rois, "rois", { 2 })
    local count = extents.agreed(b, extents.of(rois)[1], extents.of(batch_indices)[1])
    rois = extents.masked(b, extents.attach(b, rois, { count, extents.of(rois)[2] }), nil, 0)
    local images = take.safe_indices(b, extents.attach(b, batch_indices, { count }), { extents.of(x)[1] })
    return with_leading(b, ordinary(x, rois, images), { count })
  end,
})
