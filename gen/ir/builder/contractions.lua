-- The builder's matrix products, convolutions and sliding windows. The tuned nodes compute in float32; other
-- types become reductions over overlapping views.
local E = require("ir.expr")
local S = require("ir.size")
local coding = require("ir.builder.coding")
local dtypes = require("ir.dtypes")
local errors = require("base.errors")
local graph = require("ir.graph")
local integers = require("base.integers")
local knobs = require("options.knobs")
local layout = require("ir.builder.layout")
local list = require("base.list")
local view = require("ir.view")

local contractions = {}

local LONGEST_WINDOW, LONGEST_LINE = 4096, 1 << 17
-- A product of bytes prepares each group's inputs, which takes some filters to repay.
local MOST_REPEATED_CHANNELS, FEWEST_FILTERS = 16, 8
-- The error of one chain of additions grows with its length, so a longer sum is cut into pieces.
local LONGEST_PRODUCT, LONGEST_CHAIN, SHORTEST_PIECE = 1 << 12, 1 << 13, 1 << 9

---Pieces are short for as long as their sums take no more room than the input.
---@param units Size
---@param terms integer in a unit, which stay together
---@param outputs Size of one row or pixel
---@return Size the units in a piece
local function piece_length(units, terms, outputs)
  local most = S.least(S.most(SHORTEST_PIECE // terms, outputs), LONGEST_PRODUCT // terms)
  return integers.ceil_div(units, integers.ceil_div(units, S.most(most, 1)))
end

---@param self Builder
---@param x View
---@return boolean
local function is_tuned(self, x)
  return not self.obstacle and dtypes[x.dtype].compute == "float32"
end

---@param self Builder
---@param x View
---@param zero View
---@return View int32
local function centred(self, x, zero)
  return self:map(E.cast(x, "int32") - E.cast(zero, "int32"))
end

---@param depth Size of an integer product
---@return boolean whether its kernel takes that, with a few whole rows in scratch
local function is_lined(depth)
  return S.high(depth) > 0 and S.high(depth) <= LONGEST_LINE
end

---Planning a window kernel visits each tap along an axis, so longer windows take the general forms.
---@param geometry Geometry
---@return boolean
local function is_short(geometry)
  return math.max(table.unpack(geometry.kernel)) <= LONGEST_WINDOW
    and list.product(geometry.kernel) <= LONGEST_CHAIN
end

---@param self Builder
---@param node table
---@param shape Size[]
---@return View
local function add_node(self, node, shape)
  local dtype = node.zero and "int32" or "float32"
  node.output, node.epilogue = self:allocate(dtype, shape), E.result(dtype)
  coding.pack_weights(self, node)
  return self:commit(node.output, { node })
end

---@param self Builder
---@param total Size
---@param length Size of a piece
---@param most integer pieces
---@param axis integer along which `sums_of` gives the pieces
---@param sums_of fun(first: Size, count: Size, length: Size): View
---@return View without that axis
local function sum_of_pieces(self, total, length, most, axis, sums_of)
  local whole = S.least(total // length, most)
  local rest = S.clamp(total - whole * length, 0, S.high(length))
  local sum = self:reduce("add", sums_of(0, whole, length), { axis })
  sum = rest ~= 0 and self:map(E.choose(S.less(0, rest), sum + sums_of(whole * length, 1, rest), sum)) or sum
  return sum:select(axis, 0)
end

---Vectors run along the columns and only the right side is packed ahead, so this form, which has the same
---bits, can be the better one.
---@param self Builder
---@param a View
---@param b View of the same rank
---@return View
local function transposed_product(self, a, b)
  local rank = #a.shape
  return self:matmul(b:move_axis(rank, rank - 1), a:move_axis(rank, rank - 1)):move_axis(rank, rank - 1)
end

---[..., M, K] times [..., K, N], with the leading axes broadcast. Narrow floats give float32.
---@param self Builder
---@param a View
---@param b View
---@param zero View? a uint8 scalar, for the exact int32 product of the uint8 `a` less this and the int8 `b`
---@return View
function contractions.matmul(self, a, b, zero)
  if zero and (not is_lined(a.shape[#a.shape]) or view.are_constant({ a, b, zero })) then
    return self:matmul(centred(self, a, zero), self:cast(b, "int32"))
  end
  local rows, columns = a.shape[#a.shape - 1], b.shape[#b.shape]
  local depth = S.agreed(a.shape[#a.shape], b.shape[#b.shape - 1], "the inner sizes differ")
    or errors.misfit("cannot multiply %s by %s: the inner sizes differ", a.shape, b.shape)
  local batch =
    view.common_shape({ list.slice(a.shape, 1, #a.shape - 2), list.slice(b.shape, 1, #b.shape - 2) })
  local rank = #batch + 2
  a = assert(self.fitted(a, list.with(a.shape, #a.shape, depth))):broadcast(list.join(batch, { rows, depth }))
  b = assert(self.fitted(b, list.with(b.shape, #b.shape - 1, depth)))
  b = b:broadcast(list.join(batch, { depth, columns }))
  if zero then
    local node = { kind = "matmul", input = a, weights = b, zero = zero }
    return add_node(self, node, list.join(batch, { rows, columns }))
  elseif not (is_tuned(self, a) and is_tuned(self, b)) or depth == 0 then
    return self:reduce("add", a:insert_axis(rank + 1) * b:insert_axis(rank - 1), { rank }):select(rank, 0)
  elseif coding.is_wanted(self, a) and not (coding.is_wanted(self, b) or b:is_constant()) then
    return transposed_product(self, a, b)
  elseif
    S.high(depth) > LONGEST_PRODUCT
    and not ((b.tensor.dequantised or {}).quantises_input or self:sums_keys() and not b:is_constant())
  then
    -- The side that is not constant may have the batch, on which no bit may depend.
    local short = piece_length(depth, 1, a:is_constant() and rows or columns)
    short = coding.whole_blocks(b, short, LONGEST_PRODUCT)
    local piece = S.clamp(S.choose(S.less(LONGEST_PRODUCT, depth), short, depth), 1, LONGEST_PRODUCT)
    local most = integers.ceil_div(S.high(depth), SHORTEST_PIECE)
    return sum_of_pieces(self, depth, piece, most, rank - 1, function(first, count, length)
      local left = a:slice(rank, first, count * length):split_axis(rank, { count, length })
      local right = b:slice(rank - 1, first, count * length):split_axis(rank - 1, { count, length })
      return self:matmul(left:move_axis(rank, rank - 1), right)
    end)
  end
  local is_narrow = S.high(columns) < 4 and S.high(rows) > 2 * S.high(columns)
  if is_narrow and a:is_constant() and not b:is_constant() then
    return transposed_product(self, a, b)
  end
  return add_node(self, { kind = "matmul", input = a, weights = b }, list.join(batch, { rows, columns }))
end

---Every window of x as a view, after padding it.
---@param self Builder
---@param x View [N, C, spatial...]
---@param geometry Geometry
---@param counts Size[] the count of windows along each spatial axis
---@param padding number
---@return View [N, C, counts..., kernel...]
function contractions.unfold(self, x, geometry, counts, padding)
  local before, after = { 0, 0 }, { 0, 0 } ---@type Size[], Size[]
  for axis, outputs in ipairs(counts) do
    local reach = graph.window_reach(geometry, axis, outputs)
    local pad, size = S.most(geometry.pads[axis], 0), x.shape[axis + 2]
    local skipped = S.least(pad - geometry.pads[axis], size)
    x = x:slice(axis + 2, skipped, size - skipped)
    before[axis + 2], after[axis + 2] = pad, S.most(0, reach - pad - (size - skipped))
  end
  local padded = self:pad(x, before, after, padding)
  local function scaled(factors)
    return list.map(factors, function(factor, axis)
      return factor * padded.strides[axis + 2]
    end)
  end
  return view.new(
    padded.tensor,
    list.join(list.slice(x.shape, 1, 2), counts, geometry.kernel),
    list.join(list.slice(padded.strides, 1, 2), scaled(geometry.strides), scaled(geometry.dilations)),
    padded.offset
  )
end

---Combines each window of each channel, leaving the padding out.
---@param self Builder
---@param combine "add"|"max"
---@param x View [N, C, spatial...]
---@param geometry Geometry
---@param counts Size[] the output's spatial sizes
---@param zero View? a uint8 scalar, for a uint8 x: the int32 sum of x less this, or the largest x as int32
---@return View [N, C, counts...]; narrow floats give float32
function contractions.pool(self, combine, x, geometry, counts, zero)
  local rank = #x.shape
  local shape = list.join(list.slice(x.shape, 1, 2), counts)
  if not ((zero or is_tuned(self, x)) and is_short(geometry)) or x:count() == 0 then
    local padding = graph.identity(combine, dtypes[x.dtype])
    x = zero and (combine == "add" and centred(self, x, zero) or self:cast(x, "int32")) or x
    local windows = self:unfold(x, geometry, counts, padding)
    return self:reshape(self:reduce(combine, windows, list.range(rank + 1, #windows.shape)), shape)
  end
  local node = { kind = "window", combine = combine, geometry = geometry, input = layout.channels_last(x) }
  node.zero = zero
  return layout.channels_first(add_node(self, node, list.join({ shape[1] }, counts, { shape[2] })))
end

---@param self Builder
---@param x View
---@param weights View
---@param groups integer
---@param geometry Geometry
---@param counts Size[]
---@return View
local function conv_by_reduction(self, x, weights, groups, geometry, counts)
  local count, filters, channels = #counts, weights.shape[1] // groups, weights.shape[2]
  -- Both factors are [N, G, M, counts..., C, kernel...].
  local windows = self:unfold(x, geometry, counts, 0):split_axis(2, { groups, channels })
  windows = windows:move_axis(3, 3 + count):insert_axis(3)
  local taps = weights:split_axis(1, { groups, filters })
  for _ = 1, count do
    taps = taps:insert_axis(3)
  end
  local sums = self:reduce("add", windows * taps, list.range(4 + count, 4 + 2 * count))
  return self:reshape(sums, list.join({ x.shape[1], weights.shape[1] }, counts))
end

---Each piece of the channels becomes a group.
---@param self Builder
---@param x View
---@param weights View
---@param groups integer
---@param geometry Geometry
---@param counts Size[]
---@return View
local function conv_in_pieces(self, x, weights, groups, geometry, counts)
  local images, filters, channels = x.shape[1], weights.shape[1] // groups, S.high(weights.shape[2])
  local taps = list.product(geometry.kernel)
  local function sums_of(first, count, length)
    local inputs = x:split_axis(2, { groups, channels }):slice(3, first, count * length)
    inputs = self:reshape(inputs, list.with(x.shape, 2, groups * count * length))
    local part = weights:slice(2, first, count * length):split_axis(2, { count, length })
    part = part:split_axis(1, { groups, filters }):move_axis(3, 2)
    part = self:reshape(part, list.join({ groups * count * filters, length }, geometry.kernel))
    return self:conv(inputs, part, groups * count, geometry, counts):split_axis(2, { groups, count, filters })
  end
  local length = coding.whole_blocks(weights, piece_length(channels, taps, filters), LONGEST_CHAIN // taps)
  local sums = sum_of_pieces(self, channels, length, channels, 3, sums_of)
  return self:reshape(sums, list.join({ images, groups * filters }, counts))
end

---A long filter over one channel of a signal, as a product whose rows overlap.
---@param self Builder
---@param x View
---@param weights View
---@param geometry Geometry
---@param counts Size[]
---@return View
local function conv_by_product(self, x, weights, geometry, counts)
  local windows = self:unfold(x, geometry, counts, 0):select(2, 0)
  return self:matmul(windows, weights:select(2, 0):move_axis(1, 2)):move_axis(3, 2)
end

---Drops the outer taps that meet nothing but padding, as a wide dilation on a small map has. An axis
---that a run chooses keeps them all, so that no choice of a kernel follows its bound.
---@param x View
---@param weights View
---@param geometry Geometry
---@param counts Size[]
---@return View weights
---@return Geometry
local function without_idle_taps(x, weights, geometry, counts)
  geometry =
    list.changed(geometry, { kernel = list.slice(geometry.kernel), pads = list.slice(geometry.pads) })
  for axis, outputs in ipairs(counts) do
    local pad, dilation = geometry.pads[axis], geometry.dilations[axis]
    local first, last = graph.busy_taps(geometry, axis, x.shape[axis + 2], outputs)
    local count = last - first + 1
    if S.are_fixed({ pad, outputs, x.shape[axis + 2] }) and count > 0 then
      weights = weights:slice(axis + 2, first, count)
      geometry.kernel[axis], geometry.pads[axis] = S.high(count), pad - first * dilation
    end
  end
  return weights, geometry
end

---An integer convolution whose groups have few filters, in a faster form. A channel is repeated for each of
---its filters, which makes it depthwise. Wider groups are joined, with zeros where they do not meet.
---@param self Builder
---@param x View
---@param weights View
---@param groups integer
---@return View x
---@return View weights
---@return integer groups
local function regrouped(self, x, weights, groups)
  if groups == 1 or not S.are_fixed(weights.shape) or weights:count() == 0 or x:count() == 0 then
    return x, weights, groups
  end
  local rank, filters, channels = #x.shape, S.high(weights.shape[1]) // groups, weights.shape[2]
  if
    channels == 1
    and filters <= MOST_REPEATED_CHANNELS
    and knobs.of(self.settings, self.source).depthwise_kernel
  then
    local pixels = layout.channels_last(x)
    pixels =
      self:reshape(pixels:insert_axis(rank + 1, filters), list.with(pixels.shape, rank, groups * filters))
    return layout.channels_first(pixels), weights, groups * filters
  end
  local count = math.max(FEWEST_FILTERS // filters, 1)
  while groups % count ~= 0 do
    count = count - 1
  end
  if count == 1 then
    return x, weights, groups
  end
  local blocks = weights:split_axis(1, { groups // count, count, filters }):insert_axis(4, count)
  local is_own = E.eq(E.coordinate(blocks.shape, 2), E.coordinate(blocks.shape, 4))
  local joined = self:map(E.where(is_own, blocks, 0))
  return x, self:reshape(joined, list.with(weights.shape, 2, count * channels)), groups // count
end

---A convolution without a bias.
---@param self Builder
---@param x View [N, C, spatial...]
---@param weights View [M, C / groups, kernel...]
---@param groups integer
---@param geometry Geometry whose pads may be negative
---@param counts Size[] the output's spatial sizes
---@param zero View? as for a matmul; a depthwise convolution may also have int16 weights
---@return View [N, M, counts...]; narrow floats give float32
function contractions.conv(self, x, weights, groups, geometry, counts, zero)
  if zero then
    x, weights, groups = regrouped(self, x, weights, groups)
  end
  local may_slide = weights.shape[2] == 1
    and weights.shape[1] == groups
    and groups > 1
    and knobs.of(self.settings, self.source).depthwise_kernel
  local has_product = weights.dtype == "int8" and is_lined(list.product(weights.shape, 2))
  if
    zero and (not (may_slide and is_short(geometry) or has_product) or x:count() == 0 or weights:count() == 0)
  then
    return self:conv(centred(self, x, zero), self:cast(weights, "int32"), groups, geometry, counts)
  end
  if
    not (zero or is_tuned(self, x) and is_tuned(self, weights))
    or x:count() == 0
    or weights:count() == 0
  then
    return conv_by_reduction(self, x, weights, groups, geometry, counts)
  end
  weights, geometry = without_idle_taps(x, weights, geometry, counts)
  local rank, filters, channels = #x.shape, weights.shape[1] // groups, weights.shape[2]
  local pixels, taps = list.join({ x.shape[1] }, counts), list.product(geometry.kernel)
  local longest = zero and LONGEST_LINE or LONGEST_CHAIN
  if taps > longest and rank == 3 and x.shape[2] == 1 and filters > 1 then
    return conv_by_product(self, x, weights, geometry, counts)
  elseif taps > longest then
    return conv_by_reduction(self, x, weights, groups, geometry, counts)
  elseif channels * taps > longest then
    return conv_in_pieces(self, x, weights, groups, geometry, counts)
  end
  local node = { geometry = geometry, input = layout.channels_last(x), zero = zero }
  if may_slide and is_short(geometry) then
    node.kind, node.combine, node.weights = "window", "fma", weights:select(2, 0):move_axis(1, rank - 1)
    return layout.channels_first(add_node(self, node, list.join(pixels, { groups })))
  end
  local depth = channels * taps
  node.kind, node.input = "conv", node.input:split_axis(rank, { groups, channels })
  node.weights = self:reshape(layout.channels_last(weights), { groups, filters, depth }):move_axis(2, 3)
  local result = add_node(self, node, list.join(pixels, { groups, filters }))
  return layout.channels_first(self:reshape(result, list.join(pixels, { groups * filters })))
end

return contractions
