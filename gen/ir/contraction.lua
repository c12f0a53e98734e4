-- Convolutions and matrix products as one problem: for each batch, rows x depth times depth x columns, where
-- a row's depth is gathered from a window that slides over some axes of the input.
local Choices = require("ir.choices")
local E = require("ir.expr")
local S = require("ir.size")
local graph = require("ir.graph")
local integers = require("base.integers")
local list = require("base.list")
local tensor = require("ir.tensor")
local view = require("ir.view")

---One of the axes that the rows count over.
---@class RowAxis
---@field name string? in the generated C
---@field extent Size outputs
---@field size Size inputs
---@field stride Size in memory
---@field sampling integer the factor in `stride` by which it skips inputs
---@field step integer
---@field kernel integer
---@field dilation integer
---@field pad Size

---@class Contraction
---@field batch_axes integer[] of the output
---@field row_axes integer[] of the output
---@field axes RowAxis[] at least one
---@field batches Size
---@field rows Size
---@field columns Size
---@field channels Size the depth of one tap
---@field depth Size
---@field channel_stride Size
---@field input View its batch axes alone
---@field weights View [batch axes..., depth, columns]
---@field zero View? of an integer product
---@field coding Coding? then the weights give only the shape and the type of their values
---@field is_packed boolean whether the weights can be packed at build time
---@field is_staged boolean whether the input is padded, widened or reordered block by block, or read in place
---@field choices Choices
---@field too_wide_to_stage boolean

local contraction = {}

local MOST_STAGED_ELEMENTS, FEWEST_ROWS = 1 << 18, 8

---@param axis RowAxis
---@param count Size outputs
---@return Size the inputs that they cover, padding included
function contraction.span(axis, count)
  return graph.reach(count, axis.step, axis.kernel, axis.dilation)
end

---@param extent Size
---@param stride Size
---@param sampling integer?
---@return RowAxis
local function plain_axis(extent, stride, sampling)
  local axis = { extent = extent, size = extent, step = 1, kernel = 1, dilation = 1, pad = 0 }
  axis.stride, axis.sampling = stride * (sampling or 1), sampling or 1
  return axis
end

---@param node Node
---@return integer[] batch_axes
---@return integer[] row_axes
---@return RowAxis[]
local function conv_axes(node)
  local input, geometry = node.input, node.geometry
  local axes = { plain_axis(input.shape[1], input.strides[1]) }
  for place, kernel in ipairs(geometry.kernel) do
    axes[place + 1] = {
      extent = node.output.shape[place + 1],
      size = input.shape[place + 1],
      stride = input.strides[place + 1],
      sampling = 1,
      step = geometry.strides[place],
      kernel = kernel,
      dilation = kernel > 1 and geometry.dilations[place] or 1,
      pad = geometry.pads[place],
    }
    -- Without a window, the step is only a stride, and the inputs that it skips need no staging.
    local axis = axes[place + 1]
    if kernel == 1 and axis.pad == 0 and not contraction.is_padded(axis) then
      axes[place + 1] = plain_axis(axis.extent, axis.stride, axis.step)
    end
  end
  return { #axes + 1 }, list.range(1, #axes), axes
end

---Leading axes along which the weights repeat are just more rows.
---@param node Node
---@return integer[] batch_axes
---@return integer[] row_axes
---@return RowAxis[]
local function matmul_axes(node)
  local rank = #node.output.shape
  local batch_axes = list.filter(list.range(1, rank - 2), function(axis)
    return node.weights.strides[axis] ~= 0
  end)
  local row_axes = list.without(list.range(1, rank - 1), batch_axes)
  local axes = list.map(row_axes, function(axis)
    return plain_axis(node.input.shape[axis], node.input.strides[axis])
  end)
  return batch_axes, row_axes, axes
end

---@param axis RowAxis
---@return boolean whether a window may reach beyond the input
function contraction.is_padded(axis)
  return S.high(axis.pad) > 0 or S.less(axis.size, contraction.span(axis, axis.extent) - axis.pad) ~= false
end

---@param problem Contraction
---@param height Size of the map, in rows of the product
---@param width Size
---@return Size the most rows that the preset allows in a block
function contraction.most_block_rows(problem, height, width)
  local preset = problem.choices.preset
  return preset.column_slices and integers.ceil_div(width, preset.column_slices)
    or preset.row_slices and integers.ceil_div(height, preset.row_slices) * width
    or math.maxinteger
end

---A convolution as one of images: its last two row axes, of which the first may be the batch.
---@param problem Contraction
---@return RowAxis y
---@return RowAxis x
---@return Size? images nil if its window slides along other axes too
function contraction.as_images(problem)
  local count = #problem.axes
  local y, x = problem.axes[count - 1], problem.axes[count]
  local outer = list.slice(problem.axes, 1, count - 2)
  local slides = list.find(outer, function(axis)
    return axis.kernel > 1 or axis.step > 1 or axis.pad ~= 0 or contraction.is_padded(axis)
  end)
  return y, x, not slides and list.product(list.field(outer, "extent")) or nil
end

---@param problem Contraction
---@return View whose offsets are those of the input's images
function contraction.image_walk(problem)
  local outer = list.slice(problem.axes, 1, #problem.axes - 2)
  return view.new(tensor.index, list.field(outer, "extent"), list.field(outer, "stride"), 0)
end

---@param node Node a conv
---@return Counter[] over its output, as images
function contraction.pixel_counters(node)
  local rank = #node.output.shape
  return {
    { variable = "batch", axes = { rank - 1 } },
    { variable = "image", axes = list.range(1, rank - 4) },
    { variable = "y", axes = { rank - 3 } },
    { variable = "x", axes = { rank - 2 } },
    { variable = "column", axes = { rank } },
  }
end

---@param node Node
---@param target Target
---@return number at the bounds
function contraction.epilogue_cycles(node, target)
  return S.high(node.output:count()) / target.lanes * E.cost(node.epilogue) / 2
end

---@param problem Contraction
---@return Contraction with the largest sizes, for estimates
function contraction.at_bounds(problem)
  local bounded = list.changed(problem, { rows = 1 })
  bounded.axes = list.map(problem.axes, function(axis)
    bounded.rows = bounded.rows * S.high(axis.extent)
    return list.changed(axis, { extent = S.high(axis.extent) })
  end)
  for _, field in ipairs({ "batches", "columns", "channels", "depth" }) do
    bounded[field] = S.high(problem[field])
  end
  return bounded
end

---@param node Node a conv or a matmul
---@param choices Choices?
---@return Contraction
function contraction.of(node, choices)
  choices = choices or Choices.free()
  local input, output = node.input, node.output
  local batch_axes, row_axes, axes = (node.kind == "conv" and conv_axes or matmul_axes)(node)
  local rank = #output.shape
  local channels, channel_stride = input.shape[rank], input.shape[rank] == 1 and 1 or input.strides[rank]
  local weights = node.kind == "conv" and node.weights
    or node.weights:permute(list.join(batch_axes, { rank - 1, rank }))
  local is_staged = input.dtype ~= (node.zero and "uint8" or "float32")
    or node.gate ~= nil
    or channel_stride ~= 1
    or list.find(axes, contraction.is_padded) ~= nil
  if node.coding then
    local depth = list.product(list.field(axes, "kernel")) * channels
    local shape, floats = list.with(weights.shape, #weights.shape - 1, depth), { dtype = "float32" }
    weights = view.new(list.changed(weights.tensor, floats), shape, weights.strides, weights.offset)
    is_staged = is_staged and not node.coding.quantises_input -- which has a staging of its own
  end
  local least_staged = S.high(channels) * 1.0
  for place, axis in ipairs(axes) do
    local of_image = node.kind == "conv"
      and (place == 1 and "image" or ({ "x", "y", "z" })[#axes + 1 - place])
    axis.name = of_image or ("axis%d"):format(row_axes[place] - 1)
    least_staged = least_staged
      * S.high(contraction.span(axis, place == #axes and S.least(axis.extent, FEWEST_ROWS) or 1))
  end
  return {
    batch_axes = batch_axes,
    row_axes = row_axes,
    axes = axes,
    batches = list.product(list.pick(output.shape, batch_axes)),
    rows = list.product(list.pick(output.shape, row_axes)),
    columns = output.shape[rank],
    channels = channels,
    depth = weights.shape[#weights.shape - 1],
    channel_stride = channel_stride,
    input = input:permute(batch_axes),
    weights = weights,
    zero = node.zero,
    coding = node.coding,
    is_packed = weights.tensor.role == "constant"
      and not weights.is_symbolic
      and not choices.packs_at_run_time,
    is_staged = is_staged,
    choices = choices,
    too_wide_to_stage = is_staged and least_staged > MOST_STAGED_ELEMENTS,
  }
end

return contraction
