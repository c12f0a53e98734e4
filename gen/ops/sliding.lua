-- The geometry that convolutions and pools share: strides, dilations, padding and the output's size.
local common = require("ops.common")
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

---@param geometry Geometry
---@param axis integer
---@return integer the input elements from a window's first tap to its last
function sliding.span(geometry, axis)
  return (geometry.kernel[axis] - 1) * geometry.dilations[axis] + 1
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

---@param node Call
---@param x View [N, C, spatial...]
---@param kernel integer[]
---@param ceil_mode boolean?
---@return Geometry geometry
---@return integer[] extents the output's spatial sizes
---@return integer[] pads_after
function sliding.geometry(node, x, kernel, ceil_mode)
  local geometry, pads = read_attributes(node, x, kernel)
  local count = #kernel
  local extents, pads_after = {}, {}
  for axis = 1, count do
    local size, stride = x.shape[axis + 2], geometry.strides[axis]
    local span = sliding.span(geometry, axis)
    local before, after = pads[axis], pads[axis + count]
    if node.auto_pad:find("SAME") then
      local total = math.max(0, (size - 1) // stride * stride + span - size)
      before = (total + (node.auto_pad == "SAME_LOWER" and 1 or 0)) // 2
      after = total - before
    end
    local room = before + size + after - span
    local extent = (room + (ceil_mode and stride - 1 or 0)) // stride + 1
    -- Rounding up never adds a window that starts in the padding after the input.
    if ceil_mode and (extent - 1) * stride >= before + size then
      extent = extent - 1
    end
    local fits = extent > 0 or size == 0
    common.check(fits, "a window of %d does not fit a padded input of %d", span, room + span)
    geometry.pads[axis], pads_after[axis], extents[axis] = before, after, math.max(extent, 0)
  end
  return geometry, extents, pads_after
end

---@param node Call
---@param x View
---@param weights View
---@return integer[] the kernel's shape
function sliding.kernel_of(node, x, weights)
  common.check_rank(x, "input", 3)
  common.check_rank(weights, "weight", #x.shape, #x.shape)
  local kernel = list.slice(weights.shape, 3)
  common.check(
    list.equal(node.kernel_shape or kernel, kernel),
    "kernel_shape differs from the weight's shape"
  )
  return kernel
end

---@param fits boolean
---@param x View
---@param weights View
---@param groups integer
function sliding.check_groups(fits, x, weights, groups)
  local message = "an input of %s and a weight of %s do not fit in %d groups"
  common.check(fits, message, x.shape, weights.shape, groups)
end

---@param node Call with a `group`
---@param x View [N, C, spatial...]
---@param weights View [M, C / group, kernel...]
---@return Geometry geometry
---@return integer[] extents
function sliding.conv_geometry(node, x, weights)
  local groups, kernel = node.group, sliding.kernel_of(node, x, weights)
  local divides = groups > 0 and weights.shape[1] % groups == 0 and x.shape[2] % groups == 0
  sliding.check_groups(divides and x.shape[2] // groups == weights.shape[2], x, weights, groups)
  local geometry, extents = sliding.geometry(node, x, kernel)
  return geometry, extents
end

---The geometry of an operator that spreads each input element over a window of its output.
---@param node Call with `output_padding` and `output_shape`
---@param x View [N, C, spatial...]
---@param kernel integer[]
---@return Geometry geometry whose pads crop the output
---@return integer[] extents
function sliding.transposed_geometry(node, x, kernel)
  local geometry, pads = read_attributes(node, x, kernel)
  local count, wanted = #kernel, node.output_shape
  local extra = sliding.sizes(node.output_padding, "output_padding", count, 0)
  -- Some exporters put the batch and the channels in front.
  wanted = wanted
    and sliding.sizes(#wanted == count + 2 and list.slice(wanted, 3) or wanted, "output_shape", count, 0)
  local extents = {}
  for axis, stride in ipairs(geometry.strides) do
    local size = x.shape[axis + 2]
    common.demand(size <= LARGEST, "an input axis of %d is longer than %d", size, LARGEST)
    local full = (size - 1) * stride + sliding.span(geometry, axis) + extra[axis]
    local extent = wanted and wanted[axis] or node.auto_pad:find("SAME") and size * stride
    if extent then
      geometry.pads[axis] = (math.max(full - extent, 0) + (node.auto_pad == "SAME_UPPER" and 0 or 1)) // 2
    else
      geometry.pads[axis], extent = pads[axis], full - pads[axis] - pads[axis + count]
      common.check(extent > 0 or size == 0, "pads of %s leave nothing of an output of %d", pads, full)
    end
    extents[axis] = math.max(extent, 0)
  end
  return geometry, extents
end

return sliding
