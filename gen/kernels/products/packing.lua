-- Packs weights into strips: for each batch and each `width` columns, the rows of those columns one after
-- another. Zeros follow the last column. Constants are packed when they are written out.
-- Bytes lie in quads: four rows go together, column by column, and zeros fill up the depth.
local Formula = require("kernels.text.formula")
local S = require("ir.size")
local c = require("kernels.text.c")
local code = require("kernels.text.code")
local constants = require("ir.constants")
local dots = require("kernels.products.dots")
local index = require("kernels.text.index")
local list = require("base.list")
local loops = require("kernels.text.loops")
local spell = require("kernels.text.spell")
local tensor = require("ir.tensor")
local view = require("ir.view")

local packing = {}

---Kernels that pack the same weights in the same way share them.
---@type table<Tensor, table<string, Tensor>>
local packed_forms = setmetatable({}, { __mode = "k" })

---@type table<Tensor, { weights: View, width: integer?, pack: fun(weights: View): View }>
local recipes = setmetatable({}, { __mode = "k" })

---@param packed Tensor
---@param twins table<Tensor, Tensor> has one for the weights that it was packed from
---@return Tensor that one, packed in the same way
function packing.again(packed, twins)
  local from = recipes[packed].weights
  local twin = twins[from.tensor] or packing.again(from.tensor, twins)
  return recipes[packed].pack(view.new(twin, from.shape, from.strides, from.offset)).tensor
end

---@param packed Tensor
---@param plain Tensor
---@return integer? width if the one has the other's columns as [strips][depth][width]
function packing.strip_width(packed, plain)
  local recipe = recipes[packed]
  return recipe and recipe.weights.tensor == plain and recipe.width or nil
end

---@param weights View [outer..., columns]
---@param batch_rank integer how many of the outer axes come before the strips
---@param strips { width: integer, count: integer }
---@param in_quads boolean?
---@return View
function packing.strips(weights, batch_rank, strips, in_quads)
  local rank, width = #weights.shape, strips.width
  local columns = weights.shape[rank]
  local shape = list.with(weights.shape, rank, width)
  shape[rank - 1] = in_quads and dots.padded(shape[rank - 1]) or shape[rank - 1]
  table.insert(shape, batch_rank + 1, strips.count)
  local forms, key =
    packed_forms[weights.tensor] or {},
    ("%s %d %d %d %s"):format(weights:key(), batch_rank, width, strips.count, in_quads)
  packed_forms[weights.tensor] = forms
  if not forms[key] then
    forms[key] = tensor.replacing(weights.tensor, "constant", weights.dtype, list.product(shape))
    recipes[forms[key]] = {
      weights = weights,
      width = not in_quads and width or nil,
      pack = function(twin)
        return packing.strips(twin, batch_rank, strips, in_quads)
      end,
    }
    forms[key].pack = function()
      local packed = constants.new("packed", weights.dtype, shape)
      local by_column, whole, rest = packed:move_axis(batch_rank + 1, rank), columns // width, columns % width
      by_column = by_column:slice(rank - 1, 0, weights.shape[rank - 1])
      if whole > 0 then
        local from = weights:slice(rank, 0, whole * width):split_axis(rank, { whole, width })
        constants.copy(by_column:slice(rank, 0, whole), from)
      end
      if rest > 0 then
        constants.copy(
          by_column:select(rank, whole):slice(rank, 0, rest),
          weights:slice(rank, whole * width, rest)
        )
      end
      if in_quads then
        local quads = packed:split_axis(rank, { shape[rank] // dots.QUAD, dots.QUAD })
        packed = constants.compact(quads:move_axis(rank + 1, rank + 2))
      end
      return assert(packed.tensor.data)
    end
  end
  return view.dense(forms[key], shape)
end

---@param weights View a constant of any float type, or of int8
---@return View the same values in float32 or in int16, row-major
function packing.widened(weights)
  local forms, key = packed_forms[weights.tensor] or {}, weights:key()
  packed_forms[weights.tensor] = forms
  forms[key] = forms[key]
    or weights.dtype == "int8" and tensor.for_purpose(
      constants.converted(weights, "int16"),
      weights.tensor.purpose
    ).tensor
    or constants.rounded(constants.compact(weights).tensor, "float32", false)
  recipes[forms[key]] = { weights = weights, pack = packing.widened }
  return view.dense(forms[key], weights.shape)
end

local TAPS = { x = "kernel columns", y = "kernel rows", z = "kernel planes" }

---Gives a kernel its constant weights, and says how they lie.
---@param kernel Kernel
---@param node Node
---@param problem Contraction
---@param strips Strips? without them, the weights are widened to float32 and not cut
---@param by_channel boolean? each channel's taps lie together, and not each tap's channels
---@return string pointer
function packing.operand(kernel, node, problem, strips, by_channel)
  local weights, is_conv, width = problem.weights, node.kind == "conv", strips and strips.width
  local depth = list.map(problem.axes, function(axis)
    return { axis.kernel, TAPS[axis.name] or "taps" }
  end)
  table.insert(
    depth,
    by_channel and 1 or #depth + 1,
    { problem.channels, is_conv and "input channels" or "of the depth" }
  )
  local outer = {
    { problem.batches, is_conv and "groups" or "batches" },
    strips and { strips.count, strips.word .. "s" } or { 1, "panels" },
  }
  local across = { { width or problem.columns, is_conv and "filters" or "columns" } }
  local layout = c.layout(list.join(outer, depth, across))
  if problem.zero then
    local quads = { { dots.padded(problem.depth) // dots.QUAD, "quads" } }
    layout = ("%s, where the depth is %s%s"):format(
      c.layout(list.join(outer, quads, across, { { dots.QUAD, "of the depth" } })),
      c.layout(depth),
      problem.depth == dots.padded(problem.depth) and "" or " and then zeros"
    )
  end
  local value = not is_conv and weights.tensor.value
  if
    value
    and #value.shape == 2
    and value.shape[1] > 1
    and value.shape[1] == problem.columns
    and value.strides[1] == weights.strides[#weights.shape]
  then
    layout = layout .. ", transposed: these columns are the model's rows"
  end
  if not strips then
    return kernel:pointer(packing.widened(weights), "weights", layout)
  elseif by_channel then
    weights = weights:split_axis(2, { problem.depth // problem.channels, problem.channels }):move_axis(2, 3)
  end
  layout = problem.columns == strips.count * width and layout
    or layout
      .. (problem.choices.strips and "; zeros follow the last column" or "; the last panel ends in zeros")
  return kernel:pointer(
    packing.strips(weights, #problem.batch_axes, strips, problem.zero and true),
    "weights",
    layout
  )
end

---For weights that are no constant.
---@param kernel Kernel
---@param problem Contraction
---@param tiling Tiling
---@param at table<string, Index> the driver's variables
---@param layout string
---@return table plan for gemm/pack.c.in
function packing.at_run_time(kernel, problem, tiling, at, layout)
  local weights, rank, lanes = problem.weights, #problem.batch_axes, kernel.target.lanes
  local unit = tiling.dot and dots.QUAD or 1
  local depth, vectors =
    loops.over("k", 0, at.part_depth, unit), loops.over("at", 0, tiling.width, lanes, "LANES")
  local plan = { layout = layout, depth = depth, vectors = vectors }
  local column = index.let(plan, "column", index.counter("panel", tiling.panels) * tiling.width + vectors.at)
  local lanes_left = not S.quotient(problem.columns, lanes) and problem.columns - column or nil
  local function load(k)
    local offset = Formula.offset(weights, {
      { variable = at.batch, axes = list.range(1, rank) },
      { variable = k, axes = { rank + 1 } },
      { variable = column, axes = { rank + 2 } },
    })
    local pointer = index.at(kernel:pointer(weights, "weights"), offset)
    return spell.vector_load(pointer, weights.dtype, weights.strides[rank + 2], lanes_left, kernel.target)
  end
  local loads = list.map(list.range(0, unit - 1), function(place)
    local k = at.first_k + depth.at + place
    local exists = not tiling.dot
      or S.quotient(problem.depth, tiling.dot.step) ~= nil
      or index.less(k, problem.depth)
    if type(exists) == "boolean" then
      return exists and load(k) or code.format("vi_set(0)")
    end
    return code.format("%s ? %s : vi_set(0)", exists --[[@as Code]], load(k))
  end)
  plan.load = tiling.dot and code.format("vi_quads_of(%s)", loads) or loads[1]
  plan.store = tiling.dot and "vi_store_bytes" or "vf_store"
  plan.to, plan.is_inside =
    index.at("to", depth.at * tiling.width + vectors.at * unit), index.less(column, problem.columns)
  return plan
end

return packing
