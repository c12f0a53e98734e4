-- Plans what a product does differently where its weights are levels in blocks. A few rows of floats unpack
-- them in registers, and more unpack each part of a panel into scratch, with the same bits. Rows that are
-- quantised to int8 always read them in place.
local Formula = require("kernels.text.formula")
local S = require("ir.size")
local Strides = require("kernels.text.strides")
local Strips = require("kernels.products.strips")
local c = require("kernels.text.c")
local code = require("kernels.text.code")
local dtypes = require("ir.dtypes")
local index = require("kernels.text.index")
local integers = require("base.integers")
local list = require("base.list")
local loops = require("kernels.text.loops")
local packing = require("kernels.products.packing")
local steps = require("kernels.products.block_steps")
local walks = require("kernels.products.walks")

local blocks = {}

local MOST_UNPACKING_ROWS = 3

---Gives a kernel the words, the scales and any zeros, each in panels.
---@param kernel Kernel
---@param node Node
---@param problem Contraction
---@param width integer
---@return fun(batch: Index, panel: Index, with_others: boolean?): IndexLike[] where those of a panel start,
---and then the sizes of their strips if several are read
local function operands(kernel, node, problem, width)
  local form, is_conv, rank = node.coding, node.kind == "conv", #node.weights.shape
  local strips, pointers, sizes = Strips.of(problem, width), {}, {}
  local each = ("%d levels of %d bits"):format(32 // form.bits, form.bits)
  local words = "words, each with " .. each .. (is_conv and ", tap by tap" or "")
  for place, field in ipairs({ "weights", "scales", node.zeros and "zeros" }) do
    local part = is_conv and node[field]
      or node[field]:permute(list.join(problem.batch_axes, { rank - 1, rank }))
    local rows = part.shape[#part.shape - 1]
    local layout = c.layout({
      { problem.batches, is_conv and "groups" or "batches" },
      { strips.count, strips.word .. "s" },
      { rows, place == 1 and words or ("blocks of %s"):format(form.block) },
      { strips.width, is_conv and "filters" or "columns" },
    })
    pointers[place] = kernel:pointer(packing.strips(part, #problem.batch_axes, strips), field, layout)
    sizes[place] = rows * strips.width
  end
  return function(batch, panel, with_others)
    local starts = list.map(pointers, function(pointer, place)
      return index.at(pointer, strips:start(batch, panel, sizes[place]))
    end)
    return list.join(starts, (with_others or strips.spanned > 1) and sizes or {})
  end
end

---@param kernel Kernel
---@param node Node
---@param strips Strips
---@param starts IndexLike[] of a panel
---@param first_k IndexLike
---@param depth IndexLike
---@param to string scratch for those rows of the panel, from the start of a word to the end of one
---@return Code a statement
local function unpacking(kernel, node, strips, starts, first_k, depth, to)
  local panel_bytes = 4 * strips.spanned * strips.width * node.weights.shape[#node.weights.shape - 1]
  local unpack = steps.unpack(kernel, node, strips)
  return code.format("%s(%s, %s, %s, %d, %s);", unpack, to, first_k, depth, panel_bytes, starts)
end

---@param kernel Kernel
---@param node Node
---@param plan WinogradPlan gets the scratch `unpacked`
---@param panel Index
---@return Code a statement that fills it
function blocks.whole_panel(kernel, node, plan, panel)
  local depth, width = S.high(plan.problem.depth), plan.tiling.width
  local rows = integers.round_up(depth, 32 // node.coding.bits)
  local contents = ("float32 [%d of the depth][%d filters], a panel, tap by tap"):format(rows, width)
  plan.scratch.unpacked = kernel:scratch(4 * rows * width, "unpacked", contents)
  local starts = operands(kernel, node, plan.problem, width)(plan.at.batch, panel)
  return unpacking(kernel, node, Strips.of(plan.problem, width), starts, 0, depth, "unpacked")
end

---In place of the driver's own, for a product that quantises its input.
---@param kernel Kernel
---@param node Node
---@param plan GemmPlan
function blocks.input(kernel, node, plan)
  local problem, length, rows = plan.problem, assert(node.coding.block), plan.tiling.blocks
  local count, words = integers.ceil_div(problem.depth, length), length // 4 + 2
  local batch =
    { variable = index.counter("batch", problem.batches), axes = list.range(1, #problem.input.shape) }
  plan.input = index.at(kernel:pointer(problem.input, "input"), Formula.offset(problem.input, { batch }))
  local own, strides, source = Strides.new(), Strides.new(), dtypes[problem.input.dtype]
  local stage = { dtype = source.name, source_type = source.c, length = length, coordinates = {} }
  stage.layout = c.layout({ { rows.rows, "rows" }, { count, "blocks" } })
    .. ("[%d int8, their scale, minus their sum%s]"):format(length, node.zeros and "" or " times the zero")
  stage.zero = node.coding.zero or 1
  local first = index.let(stage, "first_row", index.counter("block", rows.count) * rows.rows)
  stage.rows = loops.over("r", 0, index.let(stage, "row_count", index.least(rows.rows, rows.span - first)))
  stage.parts = loops.over("part", 0, count)
  local starts = list.map(problem.axes, function(axis)
    return { name = axis.name, extent = axis.extent, step = 1, stride = axis.stride, named = own:along(axis) }
  end)
  local offset = walks.offset(index.let(stage, "at", first + stage.rows.at), starts, stage.coordinates)
  stage.channel_stride = own:named("input", "channel", problem.channel_stride)
  stage.from = index.at("input", offset + stage.parts.at * length * stage.channel_stride)
  stage.counted = index.let(stage, "count", index.least(length, problem.depth - stage.parts.at * length))
  stage.missing = problem.depth % length ~= 0
    and { to = index.at("values", stage.counted), count = length - stage.counted }
  stage.is_in_place = source.name == "float32" and problem.channel_stride == 1 and not stage.missing
  stage.to, stage.strides =
    index.at("staged", (stage.rows.at * count + stage.parts.at) * words), own.statements

  local run = count * words
  local walk =
    { name = "row", extent = rows.rows, step = 1, stride = run, named = strides:named("staged", "row", run) }
  plan.scratch.staged =
    kernel:scratch(4 * S.high(rows.rows * run), "staged", stage.layout .. ", a block's input")
  plan.staging, plan.windows = stage, { starts = { walk }, taps = {}, run = run, runs = 1 }
  plan.reading = { strides = strides.statements, coordinates = {}, taps = {} }
end

---@param plan GemmPlan
---@return boolean whether a micro-kernel could go through the whole depth of the words themselves
function blocks.can_read_in_place(plan)
  local form = assert(plan.problem.coding)
  return form.quantises_input or plan.windows.runs == 1 and plan.problem.depth % (32 // form.bits) == 0
end

---@param node Node
---@param plan GemmPlan
---@return boolean whether the weights go through scratch
function blocks.are_copied(node, plan)
  local is_few = S.high(plan.tiling.blocks.rows) <= plan.tiling.tile.rows
    and plan.tiling.tile.rows <= MOST_UNPACKING_ROWS
    and not (node.geometry and node.input.is_symbolic) -- such a run may skip some taps
  return not (plan.problem.coding.quantises_input or is_few and blocks.can_read_in_place(plan))
end

---Where the micro-kernel finds a part of a panel.
---@param kernel Kernel
---@param node Node
---@param plan GemmPlan
function blocks.weights(kernel, node, plan)
  local weights, at, cut, width = plan.weights, plan.at, plan.cut, plan.tiling.width
  weights.starts_of, weights.panel_size = operands(kernel, node, plan.problem, width), 0
  weights.arguments, plan.packing = weights.starts_of(at.batch, at.panel), false
  weights.ahead, weights.widened = false, false
  if weights.is_copied then
    local per_word = 32 // node.coding.bits
    local rows = S.high(integers.round_up(cut.runs * cut.length + (at.first_k % per_word).high, per_word))
    local layout = c.layout({ { rows, "of the depth" }, { width, plan.words.columns } })
    plan.scratch.weights =
      kernel:scratch(4 * rows * width, "weights", "float32 " .. layout .. ", a part of a panel")
    weights.unpacking =
      unpacking(kernel, node, plan.strips, weights.arguments, at.first_k, at.part_depth, "weights")
    local row = at.first_k % per_word + plan.depth.runs.at * cut.length + plan.depth.idle
    weights.arguments = { index.at("weights", row * width) }
  end
end

---Gives the plan the micro-kernels that read the words themselves.
---@param kernel Kernel
---@param node Node
---@param plan GemmPlan with its tile
function blocks.micro_kernels(kernel, node, plan)
  local micro = plan.micro
  local short = plan.short
    and { multiply = steps.multiply(kernel, node, micro, plan.strips, plan.short.rows) }
  plan.micro = list.changed(
    micro,
    { multiply = steps.multiply(kernel, node, micro, plan.strips, micro.rows), short = short }
  )
end

return blocks
