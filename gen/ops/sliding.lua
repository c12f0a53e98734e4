-- The geometry that convolutions and pools share: strides, dilations, padding and the output's size.
local Builder = require("ir.builder")
local E = require("ir.expr")
local S = require("ir.size")
local common = require("ops.common")
local graph = require("ir.graph")
local integers = require("base.integers")
local list = require("base.list")
local registry = require("ops.registry")

local sliding = {}

-- Keeps all the arithmetic below far from overflow.
local LARGEST = 1 << 30

---@param more table<string, any>
---@return table<string, any> the shared attributes and an operator's own
function sliding.attributes(more)
  more.auto_pad = registry.choice("NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID")
  for _, name in ipairs({ "kernel_shape", "strides", "dilations", "pads" }) do
    more[name] = more[name] or registry.optional("ints")
  end
  return more
end

---@param values integer[]?
---@param what string
---@param count integer
---@param lowest integer which is also the default
---@return integer[]
function sliding.sizes(values, what, count, lowest)
  values = values or list.repeated(lowest, count)
  local are_valid = #values == count
    and list.all(values, function(value)
      return value >= lowest and value <= LARGEST
    end)
  common.check(
    are_valid,
    "%s is %s but must be %d sizes from %d up to %d",
    what,
    values,
    count,
    lowest,
    LARGEST
  )
  return values
end

---@param node Call
---@param x View
---@param kernel integer[]
---@return Geometry geometry without its pads
---@return integer[] pads as the node gives them
local function read_attributes(node, x, kernel)
  common.check_rank(x, "input", 3)
  local count = #x.shape - 2
  local geometry = {
    kernel = sliding.sizes(kernel, "the kernel's shape", count, 1),
    strides = sliding.sizes(node.strides, "strides", count, 1),
    dilations = sliding.sizes(node.dilations, "dilations", count, 1),
    pads = {},
  }
  local pads = sliding.sizes(node.pads, "pads", 2 * count, 0)
  common.check(
    node.auto_pad == "NOTSET" or math.max(table.unpack(pads)) == 0,
    "it has both pads and auto_pad"
  )
  return geometry, pads
end

---@param size Size
---@param shortest Size
---@return Test
local function is_empty_or_reaches(size, shortest)
  return shortest <= 1 or S.any(S.equal(size, 0), S.at_most(shortest, size))
end

---@param count Size of outputs, which has been checked to be positive unless the input's axis is empty
---@param size Size of that axis
---@return Size
local function checked_count(count, size)
  return S.most(count, S.low(size) > 0 and 1 or 0)
end

---@param node Call
---@param x View [N, C, spatial...]
---@param kernel integer[]
---@param ceil_mode boolean?
---@return Geometry geometry
---@return Size[] counts the output's spatial sizes
---@return Size[] pads_after
function sliding.geometry(node, x, kernel, ceil_mode)
  local geometry, pads = read_attributes(node, x, kernel)
  local count = #kernel
  local counts, pads_after = {}, {}
  for axis = 1, count do
    local size, stride = x.shape[axis + 2], geometry.strides[axis]
    local span = graph.window_reach(geometry, axis, 1)
    ---@type Size, Size, Size
    local before, after, windows = pads[axis], pads[axis + count], integers.ceil_div(size, stride)
    if node.auto_pad:find("SAME") then
      local total = S.most(0, (windows - 1) * stride + span - size)
      before = (total + (node.auto_pad == "SAME_LOWER" and 1 or 0)) // 2
      after = total - before
    else
      local shortest = span - before - after - (ceil_mode and stride - 1 or 0)
      local message = "a window of %d does not fit a padded input of %s"
      common.check(is_empty_or_reaches(size, shortest), message, span, before + size + after)
      windows = (size - shortest) // stride + 1
      -- Rounding up never adds a window that starts in the padding after the input.
      windows = windows - S.count(ceil_mode and S.at_most(before + size, (windows - 1) * stride) or false)
    end
    geometry.pads[axis], pads_after[axis], counts[axis] = before, after, checked_count(windows, size)
  end
  return geometry, counts, pads_after
end

---@param node Call with a `count_include_pad`
---@param x View
---@param geometry Geometry
---@param counts Size[]
---@param pads_after Size[]
---@return Expr how many elements each window of an average counts
function sliding.window_sizes(node, x, geometry, counts, pads_after)
  local shape, divisor = list.join(list.slice(x.shape, 1, 2), counts), E.of(1)
  for axis, count in ipairs(counts) do
    local pad, size = geometry.pads[axis], x.shape[axis + 2]
    local first, last = pad, pad + size
    if node.count_include_pad == 1 then
      first, last = 0, last + pads_after[axis]
    end
    local taps, stride, dilation = geometry.kernel[axis], geometry.strides[axis], geometry.dilations[axis]
    if first == 0 and S.less((count - 1) * stride + (taps - 1) * dilation, last) == true then
      divisor = divisor * taps
    else
      local start = E.coordinate(shape, axis + 2) * stride
      local function taps_before(place)
        return E.clamp((place + dilation - 1 - start) / dilation, 0, taps)
      end
      divisor = divisor * (taps_before(last) - taps_before(first))
    end
  end
  return divisor
end

---@param node Call with a `group`
---@param x View
---@param weights View
---@param channels fun(): Size? those that the weights take, unless they do not fit in the groups
---@return View x with that many
---@return integer[] kernel
function sliding.operands(node, x, weights, channels)
  common.check_rank(x, "input", 3)
  common.check_rank(weights, "weight", #x.shape, #x.shape)
  S.fixed(weights:count(), "the size of its weight")
  local kernel, wanted = list.slice(weights.shape, 3), node.group > 0 and channels() or nil
  common.check(
    list.equal(node.kernel_shape or kernel, kernel),
    "kernel_shape differs from the weight's shape"
  )
  local fitted = wanted and Builder.fitted(x, list.with(x.shape, 2, wanted))
  local message = "an input of %s and a weight of %s do not fit in %d groups"
  common.check(fitted, message, x.shape, weights.shape, node.group)
  return assert(fitted), kernel
end

---@param node Call with a `group`
---@param x View [N, C, spatial...]
---@param weights View [M, C / group, kernel...]
---@return Geometry geometry
---@return Size[] counts
---@return View x with a fixed number of channels
function sliding.conv_geometry(node, x, weights)
  local fitted, kernel = sliding.operands(node, x, weights, function()
    local divides = weights.shape[1] % node.group == 0 and weights.shape[2] * 1.0 * node.group < 2 ^ 62
    return divides and weights.shape[2] * node.group or nil
  end)
  local geometry, counts = sliding.geometry(node, x, kernel)
  return geometry, counts, fitted
end

---The geometry of an operator that spreads each input element over a window of its output.
---@param node Call with `output_padding` and `output_shape`
---@param x View [N, C, spatial...]
---@param kernel integer[]
---@return Geometry geometry whose pads crop the output
---@return Size[] counts
function sliding.transposed_geometry(node, x, kernel)
  local geometry, pads = read_attributes(node, x, kernel)
  local count, wanted = #kernel, node.output_shape
  local extra = sliding.sizes(node.output_padding, "output_padding", count, 0)
  -- Some exporters put the batch and the channels in front.
  wanted = wanted
    and sliding.sizes(#wanted == count + 2 and list.slice(wanted, 3) or wanted, "output_shape", count, 0)
  local counts = {}
  for axis, stride in ipairs(geometry.strides) do
    local size = x.shape[axis + 2]
    common.demand(S.high(size) <= LARGEST, "an input axis of %d is longer than %d", S.high(size), LARGEST)
    local overhang = graph.window_reach(geometry, axis, 1) + extra[axis] - stride
    local full, cropped = size * stride + overhang, pads[axis] + pads[axis + count]
    counts[axis] = wanted and wanted[axis] or node.auto_pad:find("SAME") and size * stride
    if counts[axis] then
      geometry.pads[axis] = (S.most(full - counts[axis], 0) + (node.auto_pad == "SAME_UPPER" and 0 or 1)) // 2
    else
      local is_left = is_empty_or_reaches(size, (cropped - overhang) // stride + 1)
      common.check(is_left, "pads of %s leave nothing of an output of %s", pads, full)
      geometry.pads[axis], counts[axis] = pads[axis], checked_count(full - cropped, size)
    end
  end
  return geometry, counts
end

return sliding
