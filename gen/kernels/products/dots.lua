-- The ways in which micro-kernels multiply bytes, all of them exact. A target names one as its kind's `dot`.
-- All read the same packed weights, in quads: four of one column, along the depth, in each lane.
local code = require("kernels.text.code")
local integers = require("base.integers")
local list = require("base.list")

---@class Dot
---@field name string
---@field step integer of the depth, in a turn of its loop
---@field turn integer? of the depth in one turn of the loop, if more than a step
---@field encoder string? the function of lines.h that gives a tile's rows their form, if not the input's own
---@field primitive string? adds the products of two vectors of quads to a third
---@field origin integer? the input that it takes for 0, if not the zero point: columns then need offsets
---@field has_planes boolean? a line has a second half, so its depth is never cut
---@field pair_products string? multiplies pairs of bytes into words
---@field operations number for each accumulator and quad, where two start in a cycle
---@field weight_operations number? likewise for each vector of weights
---@field line_cycles { each: number, per_input: number } of its encoder, with eight lanes

local dots = {}

dots.QUAD = 4

---@type Dot[]
local all = {
  -- Unsigned inputs times signed weights.
  {
    name = "bytes",
    step = 4,
    primitive = "vi_dot_bytes",
    origin = 0,
    operations = 0.8,
    line_cycles = { each = 0, per_input = 0 },
  },
  {
    name = "signed_bytes",
    step = 4,
    encoder = "lines_of_signed_bytes",
    primitive = "vi_dot_signed_bytes",
    origin = 128,
    operations = 0.8,
    line_cycles = { each = 4, per_input = 1 / 16 },
  },
  -- For one lane and one column: sixteen products along the depth go into one sum.
  {
    name = "runs",
    step = 4,
    turn = 16,
    encoder = "lines_of_signed_bytes",
    origin = 128,
    operations = 0.4,
    line_cycles = { each = 4, per_input = 1 },
  },
  -- The inputs are widened ahead and the weights in registers, for vi_dot_words.
  {
    name = "words",
    step = 4,
    encoder = "lines_of_words",
    has_planes = true,
    operations = 1.95,
    weight_operations = 0.8,
    line_cycles = { each = 4, per_input = 1 / 12 },
  },
  -- Sums of 16 bits, which lines.h keeps from overflowing. Tiles with many large inputs take words.
  {
    name = "pairs",
    step = 8,
    encoder = "lines_of_pairs",
    has_planes = true,
    pair_products = "vi_pair_products",
    operations = 1.35,
    line_cycles = { each = 30, per_input = 1 / 4 },
  },
  -- Around any other zero point than 0, the inputs are the signed factor.
  {
    name = "signed_pairs",
    step = 8,
    encoder = "lines_of_signed_pairs",
    has_planes = true,
    pair_products = "signed_pair_products",
    operations = 1.35,
    weight_operations = 0.3,
    line_cycles = { each = 45, per_input = 1 / 3 },
  },
}

---@param name string
---@return Dot
function dots.named(name)
  return assert(list.find_by(all, "name", name))
end

---@param depth Size
---@return Size that of packed weights, which suits every dot
function dots.padded(depth)
  return integers.round_up(depth, 2 * dots.QUAD)
end

---@param problem Contraction
---@param kind MicroKernelKind
---@return (Dot|false)[] those to choose from; false alone for floats
function dots.choices(problem, kind)
  if kind.dot == "pairs" then
    return { dots.named(problem.choices.is_centred and "pairs" or "signed_pairs"), dots.named("words") }
  end
  return { kind.dot ~= nil and dots.named(kind.dot) }
end

---@param kernel Kernel
---@param problem Contraction of integers
---@return Piece the input's zero point
function dots.zero_point(kernel, problem)
  return problem.choices.is_centred and 0
    or code.format("*%s", kernel:pointer(assert(problem.zero), "zero_point"))
end

return dots
