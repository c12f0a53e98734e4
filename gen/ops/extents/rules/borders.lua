-- Pad and Resize, which change some axes and hand the others on.
local E = require("ir.expr")
local common = require("ops.common")
local elements = require("ops.extents.elements")
local errors = require("base.errors")
local extents = require("ops.extents")
local list = require("base.list")
local rules = require("ops.extents.rules")

---@param b Builder
---@param x View
---@param result View
---@param changed integer[] the axes that have the result's sizes
---@return View
local function with_other_extents(b, x, result, changed)
  local sizes = list.map(extents.of(x), function(size, axis)
    return list.index_of(changed, axis) and extents.fixed(result.shape[axis]) or size
  end)
  return extents.attach(b, result, sizes)
end

---Adds a constant after the actual elements, or takes some of them away, as models do to fix their count.
---@param b Builder
---@param x View
---@param axis integer
---@param amount Size
---@param filler View
---@return View
local function padded_after(b, x, axis, amount, filler)
  local sizes = extents.of(x)
  local total = elements.sum(sizes[axis], amount) or { low = math.mininteger, high = math.maxinteger }
  total =
    { low = total.low, high = total.high, value = b:map(extents.value(sizes[axis]) + extents.value(amount)) }
  local size = elements.as_extent(b, total)
  local longer = extents.resized(b, x, list.with(x.shape, axis, size.high))
  local is_real = E.lt(E.coordinate(longer.shape, axis), extents.value(sizes[axis]))
  local result = b:map(E.cast(E.where(is_real, longer, filler), x.dtype), { shape = longer.shape })
  return extents.attach(b, result, list.with(sizes, axis, size))
end

rules.define("Pad", {
  takes = { 1 },
  also = function(_, pads)
    return pads and pads.elements
  end,
  lower = function(b, node, ordinary, x, pads_input, value, axes_input)
    local rank = #x.shape
    local axes = axes_input and common.axes(common.values(axes_input, "axes"), rank) or list.range(1, rank)
    local pads = pads_input and pads_input.elements
      or list.map(common.attribute_or_input(node.pads, pads_input, "pads") or {}, extents.fixed)
    common.check(#pads == 2 * #axes, "it has %d pads but needs %d", #pads, 2 * #axes)
    local known, changed, late = extents.bounds(pads), {}, {}
    for index, axis in ipairs(axes) do
      local before, after = pads[index], pads[index + #axes]
      if not (extents.is(before, 0) and extents.is(after, 0)) then
        local is_late = before.value or after.value or extents.of(x)[axis].value
        if is_late and not (pads_input and node.mode == "constant" and extents.is(before, 0)) then
          errors.input(
            "the padding of axis %d depends on the data, which works only with a constant after the last "
              .. "element, from opset 11; use Concat instead",
            axis - 1
          )
        end
        table.insert(is_late and late or changed, is_late and index or axis)
        known[index + #axes] = is_late and 0 or after.high
      end
    end
    local result = ordinary(x, pads_input and b:constant("int64", { #known }, known), value, axes_input)
    result = with_other_extents(b, x, result, changed)
    local filler = value and value:count() > 0 and common.scalar(value, "constant_value")
      or b:fill(x.dtype, {}, 0)
    for _, index in ipairs(late) do
      result = padded_after(b, result, axes[index], pads[index + #axes], filler)
    end
    return result
  end,
})

rules.define("Resize", {
  takes = { 1 },
  lower = function(b, node, ordinary, x, roi, scales, sizes)
    rules.need_static(x, "input", list.range(2, #x.shape))
    local place = node.axes and list.index_of(common.axes(node.axes, #x.shape), 1) or not node.axes and 1
    local keeps_batch = not place
    if place and sizes and sizes:count() > 0 then
      local wanted = sizes.elements
      keeps_batch = wanted ~= nil
        and extents.same(wanted[place], x.extents[1])
        and #extents.varying(wanted) == 1
        and node.keep_aspect_ratio_policy == "stretch"
      sizes = wanted
          and b:constant("int64", { #wanted }, list.with(extents.bounds(wanted), place, x.shape[1]))
        or sizes
    elseif place then
      local factors = node.opset < 11 and roi or scales
      keeps_batch = factors ~= nil and common.values(factors, "scales")[place] == 1
    end
    if not keeps_batch or node.coordinate_transformation_mode == "tf_crop_and_resize" then
      rules.refuse("input", 1)
    end
    return with_other_extents(b, x, ordinary(x, roi, scales, sizes), list.range(2, #x.shape))
  end,
})
