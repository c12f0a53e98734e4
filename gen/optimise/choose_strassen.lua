-- Chooses one level of Strassen's algorithm for the products that it speeds up. This changes rounding, so the
-- choice looks at the weights and at the shape of one sample alone. It mixes a row with its neighbour, so a
-- model that may be a decoder keeps the direct sums, in which a token has the same bits in any chunk.
local S = require("ir.size")
local constants = require("ir.constants")
local contraction = require("ir.contraction")
local filters = require("host.filters")
local graph = require("ir.graph")
local integers = require("base.integers")
local knobs = require("options.knobs")
local list = require("base.list")
local matrices = require("ir.matrices")
local rewrite = require("optimise.rewrite")
local tensor = require("ir.tensor")

local RULE = { name = "strassen", exact = false, kinds = { "matmul" } }

-- The sums of the outputs, of the inputs and of the weights take these shares of the time, once divided by
-- the depth, the columns and a block's pairs of rows. Beyond the last share, little is left of the gain.
local OUTPUT_COST, INPUT_COST, WEIGHTS_COST, MOST_COST = 10, 14, 2.3, 0.115
-- A block's inputs are 3.5 floats for each pair and each term. Most register tiles divide a dozen rows.
local MOST_STAGED, MOST_PAIRS, DOZEN = 3 << 17, 144, 12
-- Each half is whole vectors, and whole panels of two, on every target.
local DEPTH_UNIT, COLUMNS_UNIT = 32, 64
-- Of mean squares, between weights whose sums meet.
local LARGEST_RATIO = 32 ^ 2
local LARGEST_WEIGHT, WHOLE_NUMBER_BITS = 2 ^ 30, 11
-- Of a row of weights. An outlier's rounding error would reach the outputs that do not read it.
local MOST_ZEROS = 1 / 16

---@param rows integer of a sample
---@param depth integer
---@param columns integer
---@return integer? pairs of rows in a block, if the algorithm pays
local function block_pairs(rows, depth, columns)
  local pairs = integers.ceil_div(rows, 2)
  local most = math.min(MOST_STAGED * 2 // (7 * depth) // DOZEN * DOZEN, MOST_PAIRS)
  local blocks = integers.ceil_div(pairs, math.max(most, 1))
  local cost = OUTPUT_COST / depth + INPUT_COST / columns + WEIGHTS_COST * blocks / pairs
  local unit = blocks > 2 and DOZEN or blocks
  return cost <= MOST_COST and integers.round_up(integers.ceil_div(pairs, blocks), unit) or nil
end

---@param matrix View [depth, columns]
---@return number[]? each row's mean square, over that of all, if they look learned and are balanced
local function loudness_of(matrix)
  local data, depth, columns =
    constants.plain_floats(matrix), S.high(matrix.shape[1]), S.high(matrix.shape[2])
  local is_unfit = list.find(filters.survey(data, depth, 1, WHOLE_NUMBER_BITS), function(row)
    local is_moderate = row.largest <= LARGEST_WEIGHT -- and no NaN
    return row.is_regular and row.largest > 0 or not is_moderate
  end)
  if is_unfit then
    return nil
  end
  local of_rows, of_halves, zeros = filters.squares(data, columns)
  if zeros > columns * MOST_ZEROS then
    return nil
  end
  local mean, half = 0, columns // 2
  for column = 1, half do
    local a, b = of_halves[column], of_halves[column + half]
    local c, d = of_halves[column + columns], of_halves[column + columns + half]
    local least = math.min(a, b, c, d)
    if least < LARGEST_WEIGHT ^ -2 or math.max(a, b, c, d) > least * LARGEST_RATIO then
      return nil
    end
    mean = mean + (a + b + c + d) / depth
  end
  local loudness = list.map(of_rows, function(squares)
    return squares / mean
  end)
  return math.max(table.unpack(loudness)) <= LARGEST_RATIO and loudness or nil
end

---@type Rewrite
local function with_strassen(node, _, entry)
  local matrix, shape = matrices.of(node), node.output.shape
  local is_candidate = matrix
    and not node.strassen_pairs
    and #shape > 2
    and S.are_fixed(list.join(list.slice(shape, 2), { node.input.strides[#shape] }))
    and entry.plans[node.origin].dtype == "float32"
    and node.input.dtype == "float32"
    and matrix.dtype == "float32"
    and knobs.of(entry.settings, node.origin).arithmetic ~= "direct"
    and not contraction.of(node).batch_axes[1]
  if not (matrix and is_candidate) then
    return nil
  end
  local rows, depth, columns = S.high(list.product(shape, 2, #shape - 1)), table.unpack(matrix.shape)
  ---@cast depth integer
  ---@cast columns integer
  local fits = rows * depth * columns > 0 and depth % DEPTH_UNIT == 0 and columns % COLUMNS_UNIT == 0
  local pairs = fits and block_pairs(rows, depth, columns)
  local loudness = pairs and loudness_of(matrix)
  if not loudness then
    return nil
  end
  local table_of_rows = constants.from_values("loudness", "float32", { depth }, loudness)
  return list.changed(
    node,
    { strassen_pairs = pairs, loudness = tensor.for_purpose(table_of_rows, "loudness") }
  )
end

---@param entry Entry
---@return boolean whether it keeps a state, or has attention and gives out what may be a cache of heads
local function may_decode(entry)
  local gives_heads = list.find(entry.outputs, function(port)
    return #port.view.shape >= 4
  end)
  return entry.face ~= nil
    or entry.states[1] ~= nil
    or gives_heads ~= nil and list.find_by(entry.source_nodes, "sums_keys", true) ~= nil
end

---@param entry Entry
return function(entry)
  if list.find_by(graph.flatten(entry.nodes), "kind", "matmul") and not may_decode(entry) then
    rewrite.pass(RULE, with_strassen)(entry)
  end
end
