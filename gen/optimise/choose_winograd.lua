-- Chooses Winograd's algorithm, and its tile, for the convolutions that it speeds up. This changes rounding,
-- so the choice looks at the shapes of one sample alone, and is the same for every target and every bound.
-- In integers it changes nothing, if the weights prove that no sum is too large, so a target may decline it.
local S = require("ir.size")
local constants = require("ir.constants")
local contraction = require("ir.contraction")
local dtypes = require("ir.dtypes")
local filters = require("host.filters")
local graph = require("ir.graph")
local integers = require("base.integers")
local knobs = require("options.knobs")
local list = require("base.list")
local rewrite = require("optimise.rewrite")
local winograd_points = require("ir.winograd_points")

local ceil_div = integers.ceil_div

-- The estimates are in multiply-adds of this many lanes. A transform costs, for each position of a tile:
local LANES, INPUT_COST, WEIGHTS_COST, OUTPUT_COST = 16, 10, 4, 6
local TILES_IN_BLOCK, LEAST_GAIN = 48, 1.15
-- One register tile of transformed inputs must fit in scratch.
local MOST_CHANNELS = 4096
-- The test of a tile has a bit for each of its pixels.
local MOST_POSITIONS = 64
local FAINT_SHARE, LARGEST_PRODUCT = 1 / 32, 128 * 255
-- The error grows with a transform's points. F(4) of three taps has six, and so has F(5) of two.
local MOST_POINTS = { winograd4 = 6, winograd6 = 8, approximate = 8 }
-- A map whose size a run chooses gets the tile of one with this side, and direct sums below that many pixels.
local LARGE_SIDE, FEWEST_PIXELS = 240, 40

---@param source View a layer's input or output
---@param node Node
---@return Size
local function pixels_of(source, node)
  return list.product(source.shape, 2, #node.geometry.kernel + 1)
end

---@param node Node a conv whose map follows from a size that a run chooses
---@return Test whether it takes the direct sums. A fixed map that is one pixel thin has lost taps
local function is_small(node)
  local sides = list.slice(node.output.shape, 2, #node.geometry.kernel + 1)
  local thinnest = math.maxinteger ---@type Size
  for _, side in ipairs(sides[2] and sides or {}) do
    thinnest = S.least(thinnest, side)
  end
  return S.any(S.less(list.product(sides), FEWEST_PIXELS), S.less(thinnest, 2))
end

---A narrow range may leave a strided layer one size, where a wider range would leave it several.
---@param entry Entry
---@return table<Node, true> the layers whose maps follow from a size that a run chooses
local function ranged_layers(entry)
  local layers, narrowed = {}, {}
  for _, node in ipairs(graph.flatten(entry.nodes)) do
    local follows = list.find(graph.reads(node), function(source)
      return narrowed[source:root()] and not graph.gathers_from(node, source:root())
    end)
    local is_ranged = node.geometry and S.is_symbolic(pixels_of(node.output, node))
    if
      node.output and (follows or node.geometry and S.is_symbolic(pixels_of(node.input, node))) or is_ranged
    then
      layers[node], narrowed[node.output:root()] = true, not is_ranged
    end
  end
  return layers
end

---@param axis RowAxis
---@param most_points integer
---@param most_step integer
---@return integer[] the outputs that a tile may have along it
local function lengths(axis, most_points, most_step)
  if axis.kernel == 1 then
    return { axis.step == 1 and 1 or nil }
  end
  local fits = axis.step <= most_step and axis.step < axis.kernel and axis.dilation == 1
  return fits and list.range(2, most_points + 1 - ceil_div(axis.kernel, axis.step)) or {}
end

---@param problem Contraction
---@param most_points integer
---@param is_ranged boolean?
---@param is_exact (fun(sizes: integer[], taps: integer[]): boolean)? of the transforms of integers
---@return integer[]? the best tile, if it beats the direct convolution
local function best_tile(problem, most_points, is_ranged, is_exact)
  local y, x, images = contraction.as_images(problem)
  if not images or problem.channels > MOST_CHANNELS then
    return nil
  end
  local vectors, lines, length = ceil_div(problem.columns, LANES), y.extent, x.extent
  if is_ranged then
    images, lines, length = 1, LARGE_SIDE, LARGE_SIDE
  end
  local best, least = nil, 1.0 * S.high(images * lines * length * problem.depth * vectors) / LEAST_GAIN
  -- A stride leaves a small gain, which a small map would turn into a loss.
  local most_step = (is_ranged or is_exact) and 1 or 2
  for _, height in ipairs(lengths(y, most_points, most_step)) do
    for _, width in ipairs(lengths(x, most_points, most_step)) do
      local tiles = images * ceil_div(lines, height) * ceil_div(length, width)
      local per_position = 1.0
          * problem.channels
          * vectors
          * (tiles + WEIGHTS_COST * ceil_div(tiles, TILES_IN_BLOCK))
        + tiles * (INPUT_COST * ceil_div(problem.channels, LANES) + OUTPUT_COST * vectors)
      local sizes = { contraction.span(y, height), contraction.span(x, width) }
      local positions = S.high(sizes[1] * sizes[2])
      local cost = S.high(per_position) * positions
      if
        cost < least
        and positions <= MOST_POSITIONS
        and (not is_exact or is_exact(sizes, { y.kernel, x.kernel }))
      then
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
---@param is_ranged boolean?
---@return boolean
local function is_candidate(node, is_ranged)
  local weights = node.weights.tensor.floats or node.weights
  local is_stored = weights.tensor.role == "constant" and not weights.is_symbolic
  return is_stored and not node.winograd and not (is_ranged and is_small(node) == true)
end

---@param node Node
---@param entry Entry
---@param is_ranged boolean?
---@return Node?
local function with_whole_winograd(node, entry, is_ranged)
  local most_points = node.zero and MOST_POINTS[knobs.wanted(entry.settings, node.origin, "arithmetic")]
  -- A lane holds four channels.
  if not (most_points and is_candidate(node, is_ranged) and node.input.shape[#node.input.shape] % 4 == 0) then
    return nil
  end
  local problem, largest = contraction.of(node), nil
  local tile = best_tile(problem, most_points, is_ranged, function(sizes, taps)
    local limit = winograd_points.exact_limit(sizes, taps)
    if problem.depth * LARGEST_PRODUCT < limit then
      return true
    end
    largest = largest
      or filters.largest_sum(
        assert(constants.compact(node.weights:move_axis(2, 3)).tensor.data),
        S.high(problem.depth),
        node.zero:is_constant() and constants.values(node.zero)[1] or 0
      )
    return largest < limit
  end)
  return tile and list.changed(node, { winograd = tile })
end

---@param node Node
---@param entry Entry
---@param is_ranged boolean?
---@return Node?
local function with_winograd(node, entry, is_ranged)
  -- Sums of whole numbers must stay exact.
  local is_float = dtypes[entry.plans[node.origin].dtype].kind == "float"
    and dtypes[node.input.dtype].kind == "float"
  if not (is_float and is_candidate(node, is_ranged)) then
    return nil
  end
  -- A sample's bits must not depend on its batch.
  local sample = { input = node.input:slice(1, 0, 1), output = node.output:slice(1, 0, 1) }
  local problem = contraction.of(list.changed(node, sample))
  -- Stacked halves must get the tile that each would get alone, for the same bits.
  problem.columns = problem.columns // (node.stacked_halves or 1)
  local most_points = MOST_POINTS[knobs.of(entry.settings, node.origin).arithmetic]
  local tile = most_points and best_tile(problem, most_points, is_ranged)
  local faint = tile and faint_channels(node.weights.tensor.floats or node.weights, S.high(problem.channels))
  return tile and list.changed(node, { winograd = tile, faint_channels = faint }) or nil
end

---@param nodes Node[]
---@return Node[]
local function with_direct_forms(nodes)
  return list.map(nodes, function(node)
    for _, field in ipairs(graph.kinds[node.kind].blocks) do
      node[field] = with_direct_forms(node[field])
    end
    local holds = node.winograd and S.is_symbolic(pixels_of(node.output, node)) and is_small(node)
    if not holds then
      return node
    end
    local direct = list.changed(node, { is_for_small_maps = true })
    direct.purpose = (node.purpose and node.purpose .. " " or "") .. "small"
    direct.winograd, direct.faint_channels = nil, nil
    direct.rules = list.without(node.rules, { "winograd", "integer_winograd" })
    return {
      kind = "branch",
      holds = S.count(holds),
      body = { direct },
      otherwise = { node },
      sources = node.sources,
    }
  end)
end

local choose_winograd = {}

---@param entry Entry
function choose_winograd.tiles(entry)
  local is_ranged = ranged_layers(entry)
  rewrite.pass({ name = "winograd", exact = false, kinds = { "conv" } }, function(node)
    return with_winograd(node, entry, is_ranged[node])
  end)(entry)
  rewrite.pass({ name = "integer_winograd", exact = true, kinds = { "conv" } }, function(node)
    return with_whole_winograd(node, entry, is_ranged[node])
  end)(entry)
end

---On a small map, transforming the weights takes longer than the direct sums. This comes after fusion, so
---that both forms have the epilogue.
---@param entry Entry
function choose_winograd.small_maps(entry)
  entry.nodes = with_direct_forms(entry.nodes)
end

return choose_winograd
