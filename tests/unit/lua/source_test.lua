-- Each pass on the typed source graph alone, from a small model to the printed result.

local Draft = require("source.rewriting.draft")
local E = require("ir.expr")
local Sketch = require("support.sketch")
local annotate = require("source.annotate")
local check_halves = require("source.precision.check_halves")
local constants = require("ir.constants")
local exact_sums = require("source.exact_sums")
local image = require("source.image")
local list = require("base.list")
local lower = require("build.lower")
local luaunit = require("luaunit")
local mask_zero = require("optimise.mask_zero")
local masks = require("source.masks")
local precision = require("source.precision")
local print_source = require("source.printer")
local rewriting = require("source.rewriting")
local stem = require("source.image.stem")
local subpixel = require("source.subpixel")

local tests = {}

---@param op string
---@param inputs string separated by spaces
---@param name string also its output's
---@param attributes table<string, integer[]|SourceGraph>?
local function node(op, inputs, name, attributes)
  local made =
    { name = name, op = op, domain = "", opset = 17, inputs = {}, outputs = { name }, attributes = {} }
  for input in inputs:gmatch("%S+") do
    table.insert(made.inputs, input == "_" and "" or input)
  end
  for key, value in pairs(attributes or {}) do
    made.attributes[key] = { type = value.nodes and "graph" or "ints", value = value }
  end
  return made
end

local function stored(dtype, shape, values)
  return { dtype = dtype, shape = shape, data = constants.from_values("", dtype, shape, values).tensor.data }
end

local function learned(...)
  local shape = { ... }
  return stored(
    "float32",
    shape,
    list.map(list.range(1, list.product(shape)), function(place)
      return math.sin(place * place)
    end)
  )
end

local function model(shape, initializers, ...)
  local nodes = { ... }
  local inputs = { { name = "x", dtype = "float32", shape = shape } }
  return {
    nodes = nodes,
    inputs = inputs,
    outputs = { { name = nodes[#nodes].name } },
    constants = initializers,
  }
end

local function resolved(given)
  return Sketch.new(given).entry.settings
end

local function typed_of(source, given)
  return annotate.graph(source, resolved(given))
end

local function assert_prints(typed, expected)
  local margin = expected:match("^ *")
  luaunit.assertEquals(
    "\n" .. print_source(typed),
    (("\n" .. expected):gsub("\n" .. margin, "\n"):gsub(" *$", ""))
  )
end

local function quantised()
  local initializers =
    { q = stored("int8", { 4, 2 }, list.range(1, 8)), scale = stored("float32", {}, { 0.5 }) }
  return model({ 1, 4 }, initializers, node("DequantizeLinear", "q scale", "w"), node("MatMul", "x w", "y"))
end

local function up_block()
  return node("ConvTranspose", "x up", "doubled", { strides = { 2, 2 } }),
    node("Conv", "doubled taps", "y", { pads = { 1, 1, 1, 1 } })
end

local UP_WEIGHTS = { up = learned(8, 8, 2, 2), taps = learned(8, 8, 3, 3) }

function tests.test_annotation_keeps_the_nodes_that_it_folds()
  assert_prints(
    typed_of(quantised()),
    [[
    w: constant float32[4, 2] = DequantizeLinear(q, scale)  # w
    y: float32[1, 2] = MatMul(x, w)  # y
    return y
  ]]
  )
end

function tests.test_a_rewrite_sees_quantised_weights_behind_their_folded_value()
  local typed = rewriting.apply(typed_of(quantised()), {
    starts = { "DequantizeLinear" },
    match = function(draft, product)
      local dequantise = Draft.need(draft:made_by(product.inputs[2], "DequantizeLinear"))
      Draft.need(draft:constant(dequantise, 1).dtype == "int8")
      draft.removable[dequantise] = "float32"
      draft:replace(product, {
        inputs = list.join({ product.inputs[1] }, dequantise.inputs),
        rule = "late_scale",
        absorbed = { dequantise },
        recipe = function(b, x, whole, scale)
          return b:matmul(x, b:cast(whole, "float32")) * scale
        end,
      })
    end,
  })
  assert_prints(
    typed,
    [[
    y: float32[1, 2] = Recipe(x, q, scale)  # w, y; late_scale
    return y
  ]]
  )
  local made = lower(precision(typed)).nodes[1]
  luaunit.assertEquals({ list.names(made.sources), made.rules }, { { "w", "y" }, { "late_scale" } })
end

function tests.test_an_unchanged_graph_is_not_lowered_again()
  local typed = typed_of(quantised())
  luaunit.assertIs(lower(subpixel(stem(precision(masks(typed))))), typed.entry)
end

function tests.test_a_constant_is_folded_once()
  local typed = typed_of(quantised(), { output_type = { "FP16" } })
  local entry = lower(precision(typed))
  luaunit.assertNotIs(entry, typed.entry)
  luaunit.assertIs(entry.nodes[1].weights.tensor, typed.entry.nodes[1].weights.tensor)
end

function tests.test_masks_remove_an_extent_and_with_it_the_problem()
  local typed = typed_of(
    model(
      { 6 },
      { zero = stored("float32", {}, { 0 }) },
      node("Greater", "x zero", "mask"),
      node("NonZero", "mask", "found"),
      node("Transpose", "found", "places"),
      node("GatherND", "x places", "chosen"),
      node("ReduceMax", "chosen", "most"),
      node("Neg", "most", "y")
    ),
    { runtime_extents = { "false" } }
  )
  luaunit.assertEquals(#typed.problems, 1)
  typed = masks(typed)
  luaunit.assertEquals(typed.problems, {})
  assert_prints(
    typed,
    [[
    mask: bool[6] = Greater(x, zero)  # mask
    found_full: bool[6] = Recipe(mask)  # found
    chosen_full: float32[6] = Recipe(x)  # found, places, chosen
    most: float32[1] = Recipe(chosen_full, found_full)  # found, places, chosen, most; masked_reduce
    y: float32[1] = Neg(most)  # y
    return y
  ]]
  )
end

function tests.test_mask_zero_follows_on_the_core()
  local sketch = Sketch.new()
  local mask, x = sketch:input("mask", { 4 }, "bool"), sketch:input("x", { 4 })
  sketch:output("y", sketch:node("cleared", "Where"):map(E.where(mask, x, 0)))
  luaunit.assertStrContains(sketch:after(), "where(")
  local printed = sketch:after(mask_zero)
  luaunit.assertStrContains(printed, "keep(")
  luaunit.assertNotStrContains(printed, "where(")
end

function tests.test_exact_sums_for_weights_made_by_hand_and_before_a_root()
  local source = model(
    { 1, 8, 7, 7 },
    { taps = UP_WEIGHTS.taps, ones = stored("float32", { 8, 8, 3, 3 }, list.repeated(1, 576)) },
    node("Conv", "x taps", "free"),
    node("Conv", "free ones", "box"),
    node("Conv", "box taps", "last"),
    node("Sqrt", "last", "y")
  )
  assert_prints(
    exact_sums(typed_of(source)),
    [[
    free: float32[1, 8, 5, 5] = Conv(x, taps)  # free
    box: float32[1, 8, 3, 3] = Conv(free, ones)  # box; exact sums
    last: float32[1, 8, 1, 1] = Conv(box, taps)  # last; exact sums
    y: float32[1, 8, 1, 1] = Sqrt(last)  # y
    return y
  ]]
  )
end

function tests.test_precision()
  assert_prints(
    precision(typed_of(quantised(), { precision = { "mixed_bfloat16" } })),
    [[
    w: constant float32[4, 2] = DequantizeLinear(q, scale)  # w
    y: bfloat16[1, 2] = MatMul(x as bfloat16, w as bfloat16)  # y
    return y
  ]]
  )
end

function tests.test_halves_need_a_bfloat16_layer()
  local given = { precision = { "mixed_bfloat16" }, knob = { "weight_halves=2" } }
  local typed = precision(typed_of(quantised(), given))
  luaunit.assertIs(check_halves(typed), typed)
  typed = precision(typed_of(model({ 4 }, {}, node("Neg", "x", "y")), given))
  luaunit.assertStrContains(select(2, pcall(check_halves, typed)).message, "needs a bfloat16 layer")
end

function tests.test_stem()
  local section = { max_width = 8, max_height = 8, divisor = 255, mean = { 0, 0, 0 }, std = { 1, 1, 1 } }
  local own = setmetatable({ image = section }, { __index = resolved() })
  local source = model({ 1, 3, 4, 4 }, { w = learned(2, 3, 3, 3) }, node("Conv", "x w", "y"))
  assert_prints(
    stem(precision(annotate.graph(image.wrap(source, own), own))),
    [[
    resize: uint8[1, 4, 4, 3] = ImageResize(pixels, height=4, width=4)  # image/resize
    x: float32[1, 3, 4, 4] = ImageNormalise(resize, dtype=float32, layout=nchw)  # image/normalise
    y: float32[1, 2, 2, 2] = StemConv(resize, w, axes=[1, 4, 2, 3])  # y; stem
    return y
  ]]
  )
end

local SUBPIXEL =
  "SubpixelConv(taps, , up, , x, , , , block=[doubled, y], growth=[0, 0], pads=[1, 1], place=0, "

function tests.test_subpixel()
  assert_prints(
    subpixel(precision(typed_of(model({ 1, 8, 2, 3 }, UP_WEIGHTS, up_block())))),
    ([[
    doubled: float32[1, 8, 4, 6] = ConvTranspose(x, up, strides=[2, 2])  # doubled
    y: float32[1, 8, 4, 6] = %szeros=[0, 0])  # y; subpixel
    return y
  ]]):format(SUBPIXEL)
  )
end

function tests.test_an_unrolled_loop_keeps_a_replacement_only_if_its_turns_agree()
  local function rewritten(largest_height)
    local body = model(nil, {}, up_block())
    body.inputs, body.outputs =
      { { name = "i" }, { name = "go" }, { name = "x" } }, { { name = "go" }, { name = "y" } }
    local initializers = { up = UP_WEIGHTS.up, taps = UP_WEIGHTS.taps, turns = stored("int64", {}, { 2 }) }
    local typed =
      typed_of(model({ 1, 8, 2, 3 }, initializers, node("Loop", "turns _ x", "z", { body = body })))
    return typed
      ~= rewriting.apply(typed, {
        starts = { "Conv" },
        match = function(draft, conv)
          Draft.need(conv.op == "Conv" and draft:static("x").shape[3] <= largest_height)
          draft:replace(conv, { rule = "again" })
        end,
      })
  end
  luaunit.assertEquals({ rewritten(4), rewritten(2) }, { true, false })
end

return tests
