-- Composes an up-block's weights. A 3x3 convolution of a map that a 2x2 transposed one has doubled sees only
-- 2x2 pixels of the small map, with weights that depend on the output's parity: its phase.
local Builder = require("ir.builder")
local E = require("ir.expr")
local S = require("ir.size")
local constants = require("ir.constants")
local layout = require("ir.builder.layout")
local list = require("base.list")
local tensor = require("ir.tensor")

---@class UpBlock
---@field x View [N, C, H, W], the small map
---@field up_weights View [C, D, 2, 2]
---@field skip_weights View? [D, S, 1, 1], of a convolution whose result is added to the doubled map
---@field inner_biases View[] [D] each
---@field weights View [M, D, 3, 3]
---@field bias View? [M]
---@field pads integer[] the zeros before the doubled map, along each axis
---@field counts Size[] of the output

---Weights in float32.
---@class Composed
---@field phases View [2, 2, M, C, 2, 2]; an even phase's taps end at its own pixel, an odd one's start there
---@field skip View? [M, S, 3, 3]
---@field biases View [PLACES, PLACES, M]

---@alias Convolve fun(x: View, weights: View, geometry: Geometry, counts: Size[]): View

local subpixel = {}

-- Along an axis, a window lies before the doubled map, has one or two taps on it, lies inside, and so on.
local PLACES = 7

---@param source View [3, 3, ...]
---@param i integer
---@param j integer
---@return View
local function at(source, i, j)
  return source:select(1, i):select(1, j)
end

---@param weights View [A, B, height, width]
---@return View [height, width, A, B], dense
local function by_tap(weights)
  return constants.compact(weights:permute({ 3, 4, 1, 2 }))
end

---@param name string
---@param block UpBlock
---@param taps View [3, 3, M, D]
---@return View
local function composed_phases(name, block, taps)
  local up = by_tap(block.up_weights:permute({ 2, 1, 3, 4 }))
  local phases = constants.new(name, "float32", { 2, 2, 2, 2, taps.shape[3], up.shape[4] })
  -- Along an axis, tap t of phase p meets element p + t - 1 of the doubled pixel, or of a neighbour.
  for place = 0, 35 do
    local a, i, b, j = place // 18, place // 6 % 3, place // 3 % 2, place % 3
    local row, column = a + i - 1, b + j - 1
    local sums = at(at(phases, a, b), row // 2 + 1 - a, column // 2 + 1 - b)
    constants.add_product(sums, at(taps, i, j), at(up, row % 2, column % 2))
  end
  return phases:permute({ 1, 2, 5, 6, 3, 4 })
end

---The biases of the doubled map reach an output only through the taps that lie on that map.
---@param name string
---@param block UpBlock
---@param taps View [3, 3, M, D]
---@return View
local function composed_biases(name, block, taps)
  local filters, reached = taps.shape[3], {}
  local each_tap = assert(taps:try_reshape({ 9 * filters, taps.shape[4] }))
  local through_taps = constants.new(name, "float32", { 9 * filters, 1 })
  for _, bias in ipairs(block.inner_biases) do
    constants.add_product(through_taps, each_tap, bias:insert_axis(2))
  end
  local function is_on_map(place, tap)
    return place + tap >= 3 and place + tap <= PLACES - 2
  end
  for index = 0, PLACES * PLACES * 9 - 1 do
    local place, tap = index // 9, index % 9
    reached[index + 1] = is_on_map(place // PLACES, tap // 3) and is_on_map(place % PLACES, tap % 3) and 1
      or 0
  end
  local biases = constants.new(name, "float32", { PLACES * PLACES, filters })
  if block.bias then
    constants.copy(biases, block.bias:broadcast(biases.shape))
  end
  local flags = constants.from_values(name, "float32", { PLACES * PLACES, 9 }, reached)
  constants.add_product(biases, flags, assert(through_taps:try_reshape({ 9, filters })))
  return biases:split_axis(1, { PLACES, PLACES })
end

---@param name string
---@param block UpBlock with its constants in float32
---@return Composed
function subpixel.compose(name, block)
  local taps, skip = by_tap(block.weights), nil
  if block.skip_weights then
    local right = at(by_tap(block.skip_weights), 0, 0)
    skip = constants.new(name, "float32", { 3, 3, taps.shape[3], right.shape[2] })
    for tap = 0, 8 do
      constants.add_product(at(skip, tap // 3, tap % 3), at(taps, tap // 3, tap % 3), right)
    end
  end
  return {
    phases = tensor.for_purpose(composed_phases(name, block, taps), "phases"),
    skip = skip and tensor.for_purpose(skip, "skip"):permute({ 3, 4, 1, 2 }),
    biases = tensor.for_purpose(composed_biases(name, block, taps), "biases"),
  }
end

---@param kernel integer
---@param pads integer[]
---@return Geometry
function subpixel.geometry(kernel, pads)
  return { kernel = { kernel, kernel }, strides = { 1, 1 }, dilations = { 1, 1 }, pads = pads }
end

---The outputs of one phase along an axis.
---@param block UpBlock
---@param axis integer
---@param phase integer
---@param kernel integer
---@return { first: integer, count: Size, start: integer } start of the first window, on the small map
local function outputs_of(block, axis, phase, kernel)
  local shift = block.pads[axis] - 1
  local first = (phase + shift) % 2
  local start = (first - shift) // 2 - 1 + (kernel == 2 and phase or 0)
  return { first = first, count = (block.counts[axis] - first + 1) // 2, start = start }
end

---@param b Builder
---@param phases View [2, 2, M, C, 2, 2]
---@return View [2, 2, M, C, 3, 3] the same taps, placed around the output's own pixel
local function centred(b, phases)
  local wide = b:allocate(phases.dtype, list.join(list.slice(phases.shape, 1, 4), { 3, 3 }))
  local pieces = { Builder.assignment(wide, 0) }
  for phase = 0, 3 do
    local a, c = phase // 2, phase % 2
    pieces[phase + 2] = Builder.assignment(at(wide, a, c):slice(3, a, 2):slice(4, c, 2), at(phases, a, c))
  end
  return b:commit(wide, pieces)
end

---@class PhaseForm
---@field is_stacked boolean one convolution gives all four phases
---@field halves "stacked"|"separate" whether one convolution gives both halves of the weights
---@field kernel 2|3

---@param b Builder
---@param block UpBlock
---@param phases View
---@param form PhaseForm
---@param convolve Convolve
---@return View [N, M, counts...] in float32, without the skip and the biases
function subpixel.phases(b, block, phases, form, convolve)
  local filters, images = phases.shape[3], block.x.shape[1]
  local result =
    layout.channels_first(b:allocate("float32", list.join({ images }, block.counts, { filters })))
  local weights, runs, lowest, spans = form.kernel == 3 and centred(b, phases) or phases, {}, {}, {}
  for axis = 1, 2 do
    local even, odd = outputs_of(block, axis, 0, form.kernel), outputs_of(block, axis, 1, form.kernel)
    runs[axis], lowest[axis] = { [0] = even, odd }, math.min(even.start, odd.start)
    spans[axis] = S.most(even.start + even.count, odd.start + odd.count) - lowest[axis]
  end
  local stacked = form.is_stacked
    and convolve(
      block.x,
      b:reshape(weights, list.join({ 4 * filters }, list.slice(weights.shape, 4))),
      subpixel.geometry(form.kernel, { -lowest[1], -lowest[2] }),
      spans
    )
  local pieces = list.map(list.range(0, 3), function(phase)
    local y, x = runs[1][phase // 2], runs[2][phase % 2]
    local sums
    if stacked then
      sums = stacked:slice(2, phase * filters, filters)
      sums = sums:slice(3, y.start - lowest[1], y.count):slice(4, x.start - lowest[2], x.count)
    else
      local geometry = subpixel.geometry(form.kernel, { -y.start, -x.start })
      sums = convolve(block.x, at(weights, phase // 2, phase % 2), geometry, { y.count, x.count })
    end
    return Builder.assignment(result:slice(3, y.first, y.count, 2):slice(4, x.first, x.count, 2), sums)
  end)
  return tensor.for_purpose(b:commit(result, pieces), "interleaved")
end

---@param b Builder
---@param block UpBlock
---@param biases View [PLACES, PLACES, M]
---@return Expr each output's bias
function subpixel.bias(b, block, biases)
  local shape, places = list.join({ 1, biases.shape[3] }, block.counts), {}
  for axis = 1, 2 do
    local centre = E.coordinate(shape, axis + 2) - (block.pads[axis] - 1)
    local place = E.clamp(centre + 2, 0, 3) + E.clamp(centre - (2 * block.x.shape[axis + 2] - 2), 0, 3)
    places[axis] = tensor.for_purpose(b:map(place), axis == 1 and "row_kind" or "column_kind")
  end
  return E.element(biases, { places[1], places[2], E.coordinate(shape, 2) })
end

return subpixel
