-- The stem rewrite: a convolution of the normalised image reads the resized bytes instead. The scale goes
-- into its weights. The mean goes into its bias, but only through the taps that lie on the image, because the
-- padding is zero after the normalisation.
local E = require("ir.expr")
local Typing = require("ops.lowering.typing")
local dtypes = require("ir.dtypes")
local graph = require("ir.graph")
local knobs = require("options.knobs")
local list = require("base.list")
local scaling = require("ir.builder.scaling")
local sliding = require("ops.sliding")
local tensor = require("ir.tensor")
local view = require("ir.view")

---@class Stem
---@field builder Builder
---@field pixels View uint8 [1, 3, H, W]
---@field bias View?
---@field operands Known[] for the convolution, in place of its own
local Stem = {}
Stem.__index = Stem

Stem.RULE = { name = "stem", exact = false }

-- These hold every byte exactly.
local BYTE_FRACTION_BITS = 7 -- a float with as many holds every byte

---@param x Known
---@param scope Scopes
---@return View? uint8 [1, 3, H, W], if x is their normalisation, as exporters of either layout hand it on
local function pixels_behind(x, scope)
  local axes, producer = list.range(1, 4), x.facts.producer
  while producer and (producer.node.op == "Transpose" or producer.node.op == "Identity") do
    local perm = producer.node.attributes.perm
    axes = producer.node.op == "Identity" and axes
      or list.map(axes, function(axis)
        return perm and perm.value[axis] + 1 or 5 - axis
      end)
    producer = producer.inputs[1].producer
  end
  local resized = producer and producer.node.op == "ImageNormalise" and scope[producer.node.inputs[1]]
  if not (producer and resized) then
    return nil
  end
  local pixels = resized.view
  pixels = producer.node.operator.is_channels_first and pixels:move_axis(4, 2) or pixels
  pixels = pixels:permute(axes)
  return pixels.shape[2] == 3 and pixels.strides[2] == 1 and pixels.strides[4] == 3 and pixels or nil
end

---@param typing Typing
---@param node SourceNode
---@param given table<integer, Known>
---@return boolean
local function is_foldable(typing, node, given)
  local weights, bias, plan = given[2].view, given[3] and given[3].view, typing.plans and typing.plans[node]
  for place = 1, 2 do
    -- A model that is stored narrow says where it rounds.
    local stored = dtypes[plan and plan.inputs[place] or "float32"]
    if given[place].facts.dtype ~= "float32" or stored.fraction_bits < BYTE_FRACTION_BITS then
      return false
    end
  end
  return not (plan and plan.scalar_reason)
    and #given[1].view.shape == 4
    and #weights.shape == 4
    and weights.shape[2] == 3
    and weights:count() > 0
    and weights.tensor.role == "constant"
    and (not bias or bias.tensor.role == "constant" and list.equal(bias.shape, { weights.shape[1] }))
end

---@param typing Typing
---@param scope Scopes
---@param node SourceNode
---@param given table<integer, Known>
---@return Stem? if the node is such a convolution
function Stem.match(typing, scope, node, given)
  local b = typing.builder
  local image = b.settings and b.settings.image
  local pixels = image
    and node.op == "Conv"
    and knobs.of(b.settings, node).stem_kernel
    and is_foldable(typing, node, given)
    and pixels_behind(given[1], scope)
  if not (image and pixels) then
    return nil
  end
  local scales = list.map(image.std, function(std)
    return 1 / (image.divisor * std)
  end)
  local factors, whole = b:constant("float32", { 3, 1, 1 }, scales), b:cast(given[2].view, "float32")
  local plan = typing.plans and typing.plans[node]
  if not (whole:is_constant() and scaling.is_harmless(whole, factors, plan and plan.inputs[2])) then
    return nil
  end
  local weights = b:map(whole * factors)
  weights.tensor.name = given[2].facts.name
  local operands = list.map({ b:cast(pixels, "float32"), weights }, function(value, place)
    local known = Typing.known(given[place].facts.name, value, scope)
    known.facts.dtype = given[place].facts.dtype
    return known
  end)
  local bias = given[3] and given[3].view
  return setmetatable({ builder = b, pixels = pixels, bias = bias, operands = operands }, Stem)
end

---Sorts the outputs along an axis by which of their taps lie on the image.
---@param geometry Geometry
---@param axis integer
---@param count integer outputs
---@param size integer pixels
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

---@param geometry Geometry
---@param extents integer[]
---@param weights View as the convolution reads them, so that the mean cancels although they are rounded
---@return Operand each output's bias
function Stem:border_bias(geometry, extents, weights)
  local b, image = self.builder, assert(self.builder.settings.image)
  local rows, row_flags = borders(geometry, 1, extents[1], self.pixels.shape[3])
  local columns, column_flags = borders(geometry, 2, extents[2], self.pixels.shape[4])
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
  local biases = b:copy(b:map(E.cast(self.bias and sums + E.cast(self.bias, "float64") or sums, "float32")))
  biases.tensor.purpose = "biases"
  if biases:count() == filters then
    return b:reshape(biases, { filters, 1, 1 })
  end
  return E.element(biases, {
    tensor.for_purpose(b:constant("int64", { #rows, 1 }, rows), "row_kind"),
    tensor.for_purpose(b:constant("int64", { #columns }, columns), "column_kind"),
    E.coordinate(list.join({ 1, filters }, extents), 2),
  })
end

---@param call Call
---@param inputs View[] the operands, in the types that the precision plan reads them in
---@return Operand the node's result
function Stem:lower(call, inputs)
  local b, x, weights = self.builder, inputs[1], inputs[2]
  local geometry, extents = sliding.conv_geometry(call, x, weights)
  local terms, first = b.multiplier.terms, #b.nodes + 1
  b.rule = Stem.RULE.name
  -- A byte is one bfloat16 term exactly, so a second would be zero.
  b.multiplier.terms = terms and graph.changed(terms, { activations = 1 })
  local sums = b.multiplier:conv(x, weights, call.group, geometry, extents)
  -- The direct kernels widen the bytes as they stage them, and their float copy, laid out alike, is then left
  -- unread.
  for _, node in ipairs(list.slice(b.nodes, first)) do
    if node.kind == "conv" and node.input.tensor == x.tensor then
      node.input = view.new(self.pixels.tensor, node.input.shape, node.input.strides, node.input.offset)
    end
  end
  return sums + self:border_bias(geometry, extents, weights)
end

return Stem
