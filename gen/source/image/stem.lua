-- The stem rewrite: a convolution of the normalised image reads the resized bytes instead. The scale goes
-- into its weights. The mean goes into its bias, but only through the taps that lie on the image, because the
-- padding is zero after the normalisation.
local Draft = require("source.rewriting.draft")
local E = require("ir.expr")
local dtypes = require("ir.dtypes")
local knobs = require("options.knobs")
local list = require("base.list")
local registry = require("ops.registry")
local rewriting = require("source.rewriting")
local scaling = require("ir.builder.scaling")
local sliding = require("ops.sliding")
local tensor = require("ir.tensor")

local define, need = registry.family("Rewrites", registry.INTERNAL), Draft.need

local BYTE_FRACTION_BITS = 7 -- a float with as many holds every byte

---@param b Builder
---@return View float32 [3, 1, 1]
local function scales(b)
  local image = assert(b.settings.image)
  local factors = list.map(image.std, function(std)
    return 1 / (image.divisor * std)
  end)
  return b:constant("float32", { 3, 1, 1 }, factors)
end

---Sorts the outputs along an axis by which of their taps lie on the image.
---@param geometry Geometry
---@param axis integer
---@param count Size outputs, which like the next is fixed
---@param size Size pixels
---@return integer[] kinds of the outputs, from 0
---@return integer[] flags [kind, tap], row-major
local function borders(geometry, axis, count, size)
  local kinds, flags, known = {}, {}, {}
  for output = 1, count do
    local own = list.map(list.range(0, geometry.kernel[axis] - 1), function(tap)
      local place = (output - 1) * geometry.strides[axis]
        + tap * geometry.dilations[axis]
        - geometry.pads[axis]
      return place >= 0 and place < size and 1 or 0
    end)
    local key = table.concat(own)
    if not known[key] then
      known[key] = #flags // #own
      list.extend(flags, own)
    end
    kinds[output] = known[key]
  end
  return kinds, flags
end

---@param b Builder
---@param pixels View [1, 3, H, W]
---@param weights View as the convolution reads them, so that the mean cancels although they are rounded
---@param bias View?
---@param geometry Geometry
---@param counts integer[]
---@return Operand each output's bias
local function border_bias(b, pixels, weights, bias, geometry, counts)
  local image = assert(b.settings.image)
  local rows, row_flags = borders(geometry, 1, counts[1], pixels.shape[3])
  local columns, column_flags = borders(geometry, 2, counts[2], pixels.shape[4])
  local height, width, filters = geometry.kernel[1], geometry.kernel[2], weights.shape[1]
  local centres = list.map(image.mean, function(mean)
    return -mean * image.divisor
  end)
  -- Over [kind of row, kind of column, filter, channel, tap's row, tap's column].
  local terms = E.cast(weights, "float64")
    * b:constant("float64", { 3, 1, 1 }, centres)
    * b:constant("float64", { #row_flags // height, 1, 1, 1, height, 1 }, row_flags)
    * b:constant("float64", { #column_flags // width, 1, 1, 1, width }, column_flags)
  local sums = b:reduce("add", terms, { 4, 5, 6 })
  sums = b:reshape(sums, list.slice(sums.shape, 1, 3))
  local biases = b:copy(b:map(E.cast(bias and sums + E.cast(bias, "float64") or sums, "float32")))
  biases.tensor.purpose = "biases"
  if biases:count() == filters then
    return b:reshape(biases, { filters, 1, 1 })
  end
  return E.element(biases, {
    tensor.for_purpose(b:constant("int64", { #rows, 1 }, rows), "row_kind"),
    tensor.for_purpose(b:constant("int64", { #columns }, columns), "column_kind"),
    E.coordinate(list.join({ 1, filters }, counts), 2),
  })
end

-- A Conv of the normalised bytes, once `axes` has made them [1, 3, H, W].
define("StemConv", "product", {
  inputs = "IFt",
  attributes = sliding.attributes({ group = 1, axes = registry.required("ints") }),
  lower = function(b, node, resized, whole, bias)
    local pixels, first = resized:permute(node.axes), #b.nodes + 1
    local x, scaled = b:cast(pixels, "float32"), b:map(whole * scales(b))
    scaled.tensor.name = b.source.inputs[2]
    local multiplier, weights = b.multiplier:as_layer(b.source, scaled)
    if multiplier.halves then
      multiplier.halves.activations = 1 -- a byte is exact in bfloat16, so its low half would be zero
    end
    local geometry, counts = sliding.conv_geometry(node, x, weights)
    local sums = multiplier:conv(x, weights, node.group, geometry, counts)
    -- The direct kernels widen the bytes as they stage them, and their float copy, laid out alike, is then
    -- left unread.
    for _, made in ipairs(list.slice(b.nodes, first)) do
      if made.kind == "conv" and made.input.tensor == x.tensor then
        made.input = made.input:over(pixels.tensor)
      end
    end
    return sums + border_bias(b, pixels, weights, bias, geometry, counts)
  end,
})

---Needs the normalised image, as exporters of either layout hand it on.
---@param draft Draft
---@param name string
---@return string resized the tensor of its bytes
---@return integer[] axes of those, in the image's order
local function bytes_behind(draft, name)
  local move = draft:made_by(name, "Transpose") or draft:made_by(name, "Identity")
  if not move then
    local normalise = need(draft:made_by(name, "ImageNormalise"))
    return normalise.inputs[1], draft:call(normalise).layout == "nchw" and { 1, 4, 2, 3 } or { 1, 2, 3, 4 }
  end
  local resized, axes = bytes_behind(draft, move.inputs[1])
  local perm = move.op == "Identity" and { 0, 1, 2, 3 } or draft:call(move).perm or { 3, 2, 1, 0 }
  return resized, list.map(perm, function(axis)
    return axes[axis + 1]
  end)
end

---@param draft Draft
---@param node SourceNode
local function match(draft, node)
  need(node.op == "Conv" and knobs.of(draft.settings, node).stem_kernel and draft.scope[node.outputs[1]])
  local resized, axes = bytes_behind(draft, node.inputs[1])
  local pixels, weights, plan =
    draft:static(resized):permute(axes), need(draft:constant(node, 2)), need(draft.plans[node])
  need(pixels.shape[2] == 3 and pixels.strides[2] == 1 and pixels.strides[4] == 3)
  need(weights.shape[2] == 3 and weights:count() > 0 and not plan.scalar_reason)
  local bias = draft:constant(node, 3)
  need(not bias or list.equal(bias.shape, { weights.shape[1] }))
  -- A model that is stored narrow says where it rounds.
  need(weights.dtype == "float32")
  for place = 1, 2 do
    need(dtypes[plan.inputs[place] or "float32"].fraction_bits >= BYTE_FRACTION_BITS)
  end
  need(scaling.is_harmless(weights, scales(draft.builder), plan.inputs[2]))
  draft:replace(node, {
    op = "StemConv",
    domain = registry.INTERNAL,
    inputs = list.with(node.inputs, 1, resized),
    attributes = list.changed(node.attributes, { axes = { type = "ints", value = axes } }),
    read_types = {},
    rule = "stem",
    rounds = true,
  })
end

---@param typed TypedGraph with its precision plan
---@return TypedGraph
return function(typed)
  return rewriting.apply(typed, { starts = { "ImageNormalise" }, match = match })
end
