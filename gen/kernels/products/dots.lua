-- The ways in which micro-kernels multiply bytes, all of them exact. A target names one as its kind's `dot`.
-- Each reads weights that are packed in quads: four of one column, along the depth, in each lane.

---@class Dot
---@field name string
---@field step integer of the depth, which is padded to a multiple of this
---@field encoder string the function of lines.h that gives a tile's rows the form which it reads
---@field reads_in_place boolean? that form is the input's own
---@field primitive string? adds the products of two vectors of quads to a third
---@field origin integer? the input that it takes for 0, if not the zero point: columns then need offsets
---@field has_planes boolean? a line has a second half, so its depth is never cut
---@field operations number for each accumulator and quad

local dots = {}

dots.QUAD = 4

---@type table<string, Dot>
local known = {
  -- Unsigned inputs times signed weights.
  bytes = {
    name = "bytes",
    step = 4,
    encoder = "lines_of_bytes",
    reads_in_place = true,
    primitive = "vi_dot_bytes",
    origin = 0,
    operations = 1,
  },
  signed_bytes = {
    name = "signed_bytes",
    step = 4,
    encoder = "lines_of_signed_bytes",
    primitive = "vi_dot_signed_bytes",
    origin = 128,
    operations = 1,
  },
  -- The inputs are widened ahead and the weights in registers, for vi_dot_words.
  words = { name = "words", step = 4, encoder = "lines_of_words", has_planes = true, operations = 3 },
  -- Sums of 16 bits, which lines.h keeps from overflowing. Tiles with many large inputs take words.
  pairs = { name = "pairs", step = 8, encoder = "lines_of_pairs", has_planes = true, operations = 1.75 },
  -- Around any other zero point than 0, the inputs are the signed factor.
  signed_pairs = {
    name = "signed_pairs",
    step = 8,
    encoder = "lines_of_signed_pairs",
    has_planes = true,
    operations = 1.9,
  },
}

---@param name string
---@return Dot
function dots.named(name)
  return assert(known[name], name)
end

---@param problem Contraction
---@param kind MicroKernelKind
---@return Dot? nil for floats
function dots.of(problem, kind)
  return kind.dot
    and dots.named(kind.dot == "pairs" and not problem.choices.is_centred and "signed_pairs" or kind.dot)
end

return dots
