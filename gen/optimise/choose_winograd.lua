-- Chooses Winograd's algorithm, and its tile, for the convolutions that it speeds up. This changes rounding,
-- so the choice looks at the shapes of one sample alone, and is the same for every target.
local constants = require("ir.constants")
local contraction = require("ir.contraction")
local dtypes = require("ir.dtypes")
local filters = require("host.filters")
local integers = require("base.integers")
local knobs = require("options.knobs")
local list = require("base.list")
local rewrite = require("optimise.rewrite")

local ceil_div = integers.ceil_div

-- The estimates are in multiply-adds of this many lanes. A transform costs, for each position of a tile:
local LANES, INPUT_COST, WEIGHTS_COST, OUTPUT_COST = 16, 10, 4, 6
local TILES_IN_BLOCK, LEAST_GAIN = 48, 1.15
-- One register tile of transformed inputs must fit in scratch.
local MOST_CHANNELS = 4096
local FAINT_SHARE = 1 / 32
local MOST_OUTPUTS = { winograd4 = 4, winograd6 = 6, approximate = 6 }

---@param axis RowAxis
---@param most_outputs integer
---@return integer[] the outputs that a tile may have along it
local function lengths(axis, most_outputs)
  if axis.kernel == 1 then
    return { axis.step == 1 and 1 or nil }
  end
  local longest = math.min(most_outputs, most_outputs + 3 - axis.kernel)
  return axis.step == 1 and axis.dilation == 1 and list.range(2, longest) or {}
end

---@param problem Contraction
---@param most_outputs integer
---@return integer[]? the best tile, if it beats the direct convolution
local function best_tile(problem, most_outputs)
  local y, x, images = contraction.as_images(problem)
  if not images then
    return nil
  end
  local vectors = ceil_div(problem.columns, LANES)
  local best, least = nil, 1.0 * problem.rows * problem.depth * vectors / LEAST_GAIN
  for _, height in ipairs(lengths(y, most_outputs)) do
    for _, width in ipairs(lengths(x, most_outputs)) do
      local tiles = images * ceil_div(y.extent, height) * ceil_div(x.extent, width)
      local per_position = 1.0
          * problem.channels
          * vectors
          * (tiles + WEIGHTS_COST * ceil_div(tiles, TILES_IN_BLOCK))
        + tiles * (INPUT_COST * ceil_div(problem.channels, LANES) + OUTPUT_COST * vectors)
      local cost = per_position * (height + y.kernel - 1) * (width + x.kernel - 1)
      if cost < least then
        best, least = { height, width }, cost
      end
    end
  end
  return best
end

---A channel in large units has small weights, and its values say little about the size of an output.
---@param weights View [groups, taps x channels, filters]
---@param channels integer
---@return integer[]?
local function faint_channels(weights, channels)
  local peaks = filters.channel_peaks(constants.plain_floats(weights:move_axis(2, 3)), channels)
  local least = math.max(table.unpack(peaks)) * FAINT_SHARE
  local faint = list.filter(list.range(0, channels - 1), function(channel)
    return peaks[channel + 1] < least
  end)
  return faint[1] and faint or nil
end

---@param node Node
---@param _ Uses
---@param entry Entry
---@return Node?
local function with_winograd(node, _, entry)
  -- A quantised convolution's sums of whole numbers must stay exact.
  local is_float = dtypes[entry.plans[node.origin].dtype].kind == "float"
    and dtypes[node.input.dtype].kind == "float"
  if node.winograd or not is_float or node.weights.tensor.role ~= "constant" then
    return nil
  end
  -- A sample's bits must not depend on its batch.
  local sample = { input = node.input:slice(1, 0, 1), output = node.output:slice(1, 0, 1) }
  local problem = contraction.of(list.changed(node, sample))
  -- Stacked halves must get the tile that each would get alone, for the same bits.
  problem.columns = problem.columns // (node.stacked_halves or 1)
  local most_outputs = MOST_OUTPUTS[knobs.of(entry.settings, node.origin).arithmetic]
  local tile = most_outputs and problem.channels <= MOST_CHANNELS and best_tile(problem, most_outputs)
  return tile
      and list.changed(
        node,
        { winograd = tile, faint_channels = faint_channels(node.weights, problem.channels) }
      )
    or nil
end

return rewrite.pass({ name = "winograd", exact = false, kinds = { "conv" } }, with_winograd)
