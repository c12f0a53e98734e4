-- Plans the functions that read a panel of weights in blocks, which products with the same coding share.
local code = require("kernels.text.code")
local dtypes = require("ir.dtypes")
local index = require("kernels.text.index")
local list = require("base.list")
local loops = require("kernels.text.loops")
local spell = require("kernels.text.spell")
local streams = require("kernels.products.streams")

local steps = {}

local MOST_QUADS, MOST_VECTORS = 8, 4
-- For an input, a mask, and the steps between a word and its products.
local SPARE_REGISTERS = 5
-- With this many registers, a tile keeps both its floats and a block's integer sums in them.
local ROOMY_REGISTERS = 32
local ROOMY_TILES = {
  { rows = 4, vectors = 3 },
  { rows = 6, vectors = 2 },
  { rows = 3, vectors = 4 },
  { rows = 4, vectors = 2 },
  { rows = 2, vectors = 4 },
  { rows = 1, vectors = 4 },
  { rows = 1, vectors = 2 },
  { rows = 1, vectors = 1 },
  { rows = 8, vectors = 1 },
}

---@param floats MicroKernelKind
---@param form Coding
---@param target Target
---@return MicroKernelKind with the tiles that leave registers for unpacking
function steps.kind(floats, form, target)
  local tiles = list.filter(floats.tiles, function(tile)
    local fits = not form.quantises_input
      or (tile.rows + 1) * tile.vectors + SPARE_REGISTERS <= target.registers
    return fits and tile.vectors <= MOST_VECTORS
  end)
  if form.quantises_input and target.registers >= ROOMY_REGISTERS then
    tiles = ROOMY_TILES
  end
  return list.changed(floats, { tiles = tiles, input = form.quantises_input and "int32" or nil })
end

---With 32 quantised inputs, a sum takes 20 operations and unpacking its levels 12; a row's loads hold up
---about 4. Four start in a cycle.
---@param tile RegisterTile
---@return number for one step along the depth
function steps.cycles(tile)
  return ((20 * tile.rows + 12) * tile.vectors + 4 * tile.rows) / 4 / 32
end

---@param node Node
---@return string all that the functions' text depends on, besides the tile
local function name_of(node)
  local form = node.coding
  local zero = node.zeros and node.zeros.dtype .. "_zeros" or "zero_" .. form.zero
  local words =
    { form.bits .. "_bits", form.block and "in_" .. form.block or "whole", node.scales.dtype, zero }
  return table.concat(list.join(words, { form.roundings[1] and "to" }, form.roundings), "_")
end

---@param pointer string to a panel of words, scales or zeros
---@param row Index
---@param column IndexLike a constant may lie in a later panel, which `apart` finds
---@param strips Strips
---@return Index
local function place_of(pointer, row, column, strips)
  local size = index.variable(pointer .. "_strip_size")
  local panel = (index.of(column).value or 0) // strips.panel_width
  local start = panel > 0 and index.variable(("apart[%d]"):format(panel)) * size or 0
  return index.at(
    pointer,
    row * strips.width + strips:place(column - panel * strips.panel_width, size) + start
  )
end

---@param node Node
---@param strips Strips
---@param name string
---@param is_apart boolean? it reads several panels
---@return table what every template takes
local function basics(node, strips, name, is_apart)
  local parameters, sizes = {}, {}
  for _, field in ipairs({ "weights", "scales", node.zeros and "zeros" }) do
    local parameter = field == "weights" and "words" or field
    table.insert(parameters, code.format("const %s *%s", dtypes[node[field].dtype].c, parameter))
    sizes[#sizes + 1] = (is_apart or strips.spanned > 1)
        and code.format("ptrdiff_t %s", parameter .. "_strip_size")
      or nil
  end
  return {
    function_name = name,
    parameters = list.join(parameters, sizes, { is_apart and code.format("const ptrdiff_t *apart") or nil }),
    is_apart = is_apart or false,
    width = strips.width,
    strip_starts = list.map(list.range(0, is_apart and -1 or strips.spanned - 1), function(strip)
      return place_of("words", index.of(0), strip * strips.width, strips)
    end),
    per_word = 32 // node.coding.bits,
    word_bytes = 4 * strips.width,
    fetch_distance = streams.FAR,
  }
end

---@param node Node
---@param block Index
---@param column IndexLike
---@param strips Strips
---@param target Target
---@return Code zero
---@return Code scale
local function loads(node, block, column, strips, target)
  local zeros = node.zeros
    and spell.vector_load(place_of("zeros", block, column, strips), node.zeros.dtype, 1, nil, target)
  return not zeros and code.format("vf_set(%d)", node.coding.zero)
    or node.zeros.dtype == "uint8" and code.format("vf_from_int(%s)", zeros)
    or zeros,
    spell.vector_load(place_of("scales", block, column, strips), node.scales.dtype, 1, nil, target)
end

---@param form Coding
---@param suffix string|integer of the variables
---@return Code
local function weight_of(form, suffix)
  local weight = code.fill("vf_dequantised(levels$1, place, $2, zero$1, scale$1)", { suffix, form.bits })
  for _, dtype in ipairs(form.roundings) do
    weight = code.format("vf_round_%s(%s)", dtype, weight)
  end
  return weight
end

---@param kernel Kernel
---@param node Node
---@param strips Strips
---@return string the name of a function that dequantises a part of a panel
function steps.unpack(kernel, node, strips)
  local form, width = node.coding, strips.panel_width
  local name = ("unpack_%d_by_%s%s"):format(width, name_of(node), strips.suffix)
  return kernel:define(name, "products/blocks/unpack", function()
    local plan, word = basics(node, strips, name), index.variable("word")
    plan.vectors, plan.word_floats =
      loops.over("at", 0, width, kernel.target.lanes, "LANES"), plan.per_word * width
    plan.block_of_word = form.block and word // (form.block // plan.per_word) or 0
    local block = form.block and index.variable("block") or index.of(0)
    plan.zero, plan.scale = loads(node, block, plan.vectors.at, strips, kernel.target)
    plan.words_at, plan.weight = place_of("words", word, plan.vectors.at, strips), weight_of(form, "")
    plan.to = index.at("to", index.variable("place") * width + plan.vectors.at)
    return plan
  end)
end

---@param plan table
---@param form Coding
---@return Index block
---@return Index word from the one that `words` points at
local function plan_floats(plan, form)
  local depth = index.variable("depth", 1)
  plan.blocks = loops.over("block", 0, form.block and (depth + form.block - 1) // form.block or 1)
  plan.first_k = plan.blocks.at * (form.block or 0)
  plan.end_k = form.block and index.least(plan.first_k + form.block, depth) or depth
  return plan.blocks.at, index.of(0)
end

---@param plan table
---@param form Coding
---@return Index block
---@return Index word
local function plan_bytes(plan, form)
  local all_quads, bits = form.block // 4, math.min(form.bits, 4)
  local halves, planes, at = form.bits // bits, 8 // form.bits, index.variable("at")
  plan.quads = math.min(all_quads, MOST_QUADS)
  plan.rounds = loops.over("turn", 0, all_quads // plan.quads * halves)
  local half, quad = plan.rounds.at % halves, index.counter("quad", plan.quads)
  local first_quad = plan.rounds.at // halves * plan.quads
  plan.shift, plan.mask = (quad % planes + half) * bits, ("0x%08x"):format(((1 << bits) - 1) * 0x01010101)
  plan.shift = code.format(half.value and "%s" or "(int)(%s)", plan.shift)
  plan.has_halves = halves > 1
  plan.weight_of_round = half.value and 1 or code.format("%s ? 16 : 1", half)
  plan.input_at, plan.scale_at, plan.sum_at = at + first_quad + quad, at + all_quads, at + all_quads + 1
  plan.input_words, plan.block_words = all_quads + 2, all_quads // planes * plan.width
  plan.block_bytes = 4 * plan.block_words
  return index.variable("block"), first_quad // planes + quad // planes
end

---Strips that are read side by side would each be a short stream, so the next panel is fetched as one.
---@param node Node
---@param strips Strips
---@param block_bytes integer of a strip's words
---@return Code[] statements that fetch a block's worth of later words and scales
local function fetches(node, strips, block_bytes)
  local block, spanned = index.variable("block"), strips.spanned
  local function fetch(pointer, dtype, bytes, place)
    local next_panel = spanned > 1
      and index.variable(pointer .. "_strip_size") * spanned * dtypes[dtype].bytes
    local distance = index.most(next_panel or 0, streams.FAR * bytes // block_bytes)
    return code.format("prefetch_run(%s, %s, %d);", pointer, distance + place * bytes, spanned * bytes)
  end
  local scale_type = node.scales.dtype
  return {
    fetch("words", "int32", block_bytes, block * (spanned - 1)), -- which advances by itself
    fetch("scales", scale_type, strips.width * dtypes[scale_type].bytes, block * spanned),
  }
end

---@param kernel Kernel
---@param node Node
---@param micro MicroKernel if it is wider than a panel, `apart` counts the strips from the first to each
---@param strips Strips
---@param rows integer the first of the tile
---@return string the name of a micro-kernel that reads the words themselves
function steps.multiply(kernel, node, micro, strips, rows)
  local form, width, lanes = node.coding, micro.size // micro.rows, kernel.target.lanes
  local is_apart = width > strips.panel_width
  local step = form.quantises_input and "multiply_bytes" or "multiply"
  local name = ("%s_%s_by_%s%s%s"):format(
    micro.tile,
    step,
    name_of(node),
    strips.suffix,
    is_apart and "_in_panels_of_" .. strips.panel_width or rows < micro.rows and "_" .. rows .. "_rows" or ""
  )
  return kernel:define(name, "products/blocks/" .. step, function()
    local plan = list.changed(basics(node, strips, name, is_apart), { tile = micro.tile, rows = rows })
    local block, word = (form.quantises_input and plan_bytes or plan_floats)(plan, form)
    plan.has_zeros = node.zeros ~= nil
    -- The hardware keeps up with several streams, and asking for them would only hold up the arithmetic.
    plan.fetches = form.quantises_input and not is_apart and fetches(node, strips, plan.block_bytes) or {}
    plan.vectors = list.map(list.range(0, width // lanes - 1), function(v)
      local vector =
        { number = v, words = place_of("words", word, v * lanes, strips), weight = weight_of(form, v) }
      vector.zero, vector.scale = loads(node, block, v * lanes, strips, kernel.target)
      return vector
    end)
    return plan
  end)
end

return steps
