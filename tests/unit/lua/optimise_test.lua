-- The passes on the core graph other than fusion, each alone.

local E = require("ir.expr")
local Sketch = require("support.sketch")
local band_layers = require("optimise.band_layers")
local carry_state = require("optimise.state.carry")
local choose_winograd = require("optimise.choose_winograd").tiles
local compact_constants = require("optimise.constants.compact_constants")
local constants = require("ir.constants")
local errors = require("base.errors")
local fold_batchnorm = require("optimise.fold_batchnorm")
local layout = require("optimise.layout")
local list = require("base.list")
local luaunit = require("luaunit")
local prune = require("optimise.prune")
local read_narrow = require("optimise.read_narrow")
local replace_slow_paths = require("optimise.replace_slow_paths")

local tests = {}

local CHANNELS_LAST = { 1, 3, 4, 2 }

function tests.test_carry_state_hides_each_pair_from_the_caller()
  local function sketch(kept_rows)
    local s = Sketch.new()
    local x, old = s:input("x", { 2, 3 }), s:input("old", { 2, 3 })
    s:output("new", s:node("sum"):map(x + old):slice(1, 0, kept_rows))
    s:output("y", x)
    s.entry.inputs[2].state, s.entry.outputs[1].state = 1, 1
    return s
  end
  local s = sketch(2)
  s:assert_unchanged_by(carry_state)
  local state = s.entry.states[1]
  luaunit.assertEquals(list.names(list.join(s.entry.inputs, s.entry.outputs)), { "x", "y" })
  luaunit.assertEquals({ #s.entry.states, state.input.name, state.output.name }, { 1, "old", "new" })
  local _, failure = pcall(carry_state, sketch(1).entry)
  luaunit.assertTrue(errors.is(failure))
  luaunit.assertStrContains(failure.message, "[1, 3], cannot become input 'old', float32 [2, 3]")
end

function tests.test_read_narrow_skips_a_widened_copy()
  local s = Sketch.new()
  local wide = s:node("widen"):cast(s:input("x", { 2, 3 }, "float16"), "float32")
  s:output("y", wide:move_axis(1, 2))
  s:assert_after(
    read_narrow,
    [[
    map  # widen
      output widen<float32[2, 3]>
      expr x<input float16[2, 3]>
    map
      output y<output float32[3, 2]>
      expr x<input float16[3, 2] strides [1, 3]>
    ]]
  )
end

function tests.test_read_narrow_keeps_a_copy_of_what_changes_later()
  local s = Sketch.new()
  local b, x = s:node("counter"), s:input("x", { 3 }, "float16")
  local variable = b:variable(x)
  local wide = b:cast(variable, "float32")
  b:assign(variable, variable + 1)
  s:output("y", wide)
  s:assert_unchanged_by(read_narrow)
end

function tests.test_prune_removes_a_chain_that_nothing_reads()
  local s = Sketch.new()
  local x = s:input("x", { 2, 3 })
  local unread = s:node("unread"):map(x + 1)
  s:node("nor_this"):map(unread * 2)
  s:output("y", s:node("relu"):map(E.max(x, 0)))
  s:assert_after(
    prune,
    [[
    map  # relu
      output relu<float32[2, 3]>
      expr max(0.0, x<input float32[2, 3]>)
    map
      output y<output float32[2, 3]>
      expr relu<float32[2, 3]>
    ]]
  )
end

function tests.test_prune_removes_a_loop_that_only_feeds_itself_but_keeps_a_check()
  local s = Sketch.new()
  local b = s:node("loop")
  local counter = b:variable(s:input("x", { 3 }))
  b:loop(4, function()
    b:assign(counter, counter + 1)
  end)
  b:check(s:input("fits", {}, "bool"), "SHAPE_MISMATCH")
  s:assert_after(
    prune,
    [[
    check SHAPE_MISMATCH  # loop
      condition fits<input bool[]>
    ]]
  )
end

local function short_integers(given)
  local s = Sketch.new(given)
  local x = s:input("x", { 32 }, "int8")
  s:node("square"):map(x * x)
  return s
end

function tests.test_replace_slow_paths_widens_short_integers_unless_told_not_to()
  short_integers():assert_after(
    replace_slow_paths,
    [[
    map  # square; rules: widen_dtype
      output square<int8[32]>
      %1 = cast.int32(x<input int8[32]>)
      expr cast.int8(mul(%1, %1))
    ]]
  )
  short_integers({ disable_rewrite = { "widen_dtype" } }):assert_unchanged_by(replace_slow_paths)
end

function tests.test_replace_slow_paths_narrows_only_an_index_that_is_known_to_fit()
  local s = Sketch.new()
  local x = s:input("x", { 32 }, "int64")
  s:node("unbounded"):map(x * x)
  s:node("bounded"):map(E.cast(s:input("bytes", { 32 }, "uint8"), "int64") * 3)
  s:assert_after(
    replace_slow_paths,
    [[
    map  # unbounded
      output unbounded<int64[32]>
      %1 = x<input int64[32]>
      expr mul(%1, %1)
    map  # bounded; rules: narrow_index
      output bounded<int64[32]>
      expr cast.int64(mul(cast.int32(bytes<input uint8[32]>), 3))
    ]]
  )
end

local function convolution(side, given)
  local s = Sketch.new(given)
  s:conv("conv", s:input("x", { 1, 32, side, side }, nil, CHANNELS_LAST), 32, 3)
  return s
end

function tests.test_choose_winograd_gives_a_large_map_a_tile()
  local printed = convolution(24):after(choose_winograd)
  luaunit.assertStrContains(printed, "winograd [4, 4]  # conv; rules: winograd\n")
  convolution(2):assert_unchanged_by(choose_winograd)
  convolution(24, { exact = true }):assert_unchanged_by(choose_winograd)
end

function tests.test_layout_copies_planes_once_for_all_the_windows_that_read_them()
  local s = Sketch.new()
  local planes = s:input("planes", { 1, 4, 6, 6 })
  s:pool("first", planes)
  s:pool("second", planes)
  s:assert_after(
    layout,
    [[
    map  # first
      output first<float32[1, 6, 6, 4]>
      expr planes<input float32[1, 6, 6, 4] strides [0, 6, 1, 36]>
    window max geometry {dilations [1, 1], kernel [3, 3], pads [1, 1], strides [1, 1]}  # first
      output first#2<float32[1, 6, 6, 4]>
      input first<float32[1, 6, 6, 4]>
      epilogue result
    window max geometry {dilations [1, 1], kernel [3, 3], pads [1, 1], strides [1, 1]}  # second
      output second<float32[1, 6, 6, 4]>
      input first<float32[1, 6, 6, 4]>
      epilogue result
    ]]
  )
  local ordered = Sketch.new()
  ordered:pool("pool", ordered:input("x", { 1, 4, 6, 6 }, nil, CHANNELS_LAST))
  ordered:assert_unchanged_by(layout)
end

---A product whose epilogue is (result + 1) * scale.
local function scaled_product(scale, given)
  local s = Sketch.new(given)
  local b = s:node("dense", "Gemm")
  b:matmul(s:input("x", { 1, 1 }), s:weights("w", { 1, 2 }))
  local function columns(name, values)
    return constants.from_values(name, "float32", { 1, 2 }, values)
  end
  b.nodes[1].epilogue = (E.result("float32") + columns("shift", { 1, 3 })) * columns("scale", { 2, scale })
  return s
end

function tests.test_fold_batchnorm_moves_a_scale_into_the_weights()
  local s = scaled_product(4)
  local before = constants.values(s.entry.nodes[1].weights)
  s:assert_after(
    fold_batchnorm,
    [[
    matmul  # dense; rules: fold_batchnorm
      output dense<float32[1, 2]>
      input x<input float32[1, 1]>
      weights w<constant float32[1, 2]>
      epilogue add(result, dense#2<constant float32[1, 2]>)
    ]]
  )
  local node = s.entry.nodes[1]
  luaunit.assertEquals(constants.values(node.weights), { 2 * before[1], 4 * before[2] })
  luaunit.assertEquals(constants.values(E.views(node.epilogue)[1]), { 2, 12 })
end

function tests.test_fold_batchnorm_leaves_extreme_scales_and_exact_builds()
  scaled_product(0x1p30):assert_unchanged_by(fold_batchnorm)
  scaled_product(0):assert_unchanged_by(fold_batchnorm)
  scaled_product(4, { exact = true }):assert_unchanged_by(fold_batchnorm)
end

function tests.test_compact_constants_keeps_one_copy_of_what_is_read()
  local s = Sketch.new()
  local x, whole = s:input("x", { 4 }), s:weights("table", { 4, 8 })
  s:node("first"):map(x + whole:select(2, 5))
  s:node("second"):map(x * whole:select(2, 5))
  s:assert_after(
    compact_constants,
    [[
    map  # first
      output first<float32[4]>
      expr add(x<input float32[4]>, table<constant float32[4]>)
    map  # second
      output second<float32[4]>
      expr mul(x<input float32[4]>, table<constant float32[4]>)
    ]]
  )
  local kept = E.views(s.entry.nodes[1].expr)[2]
  luaunit.assertEquals(kept.tensor.size, 4)
  luaunit.assertEquals(constants.values(kept), constants.values(whole:select(2, 5)))
end

local function two_layers(side)
  local s = Sketch.new({ knob = { "whole_map_pixels=100" } })
  local between = s:conv("conv", s:input("x", { 1, 2, side, side }, nil, CHANNELS_LAST), 4, 1)
  s:pool("pool", between)
  return s, between
end

function tests.test_band_layers_chains_the_layers_of_a_large_map()
  two_layers(12):assert_after(
    band_layers,
    [[
    loop space {shape []} parallel by_lines  # conv, pool; rules: band_layers
      body
        conv geometry {dilations [1, 1], kernel [1, 1], pads [0, 0], strides [1, 1]}  # conv
          output conv<private float32[1, 12, 12, 1, 4]>
          input x<input float32[1, 12, 12, 1, 2]>
          weights weights<constant float32[1, 2, 4] strides [0, 1, 2]>
          epilogue result
        window max geometry {dilations [1, 1], kernel [3, 3], pads [1, 1], strides [1, 1]}  # pool
          output pool<float32[1, 12, 12, 4]>
          input conv<private float32[1, 12, 12, 4]>
          epilogue result
    ]]
  )
end

function tests.test_band_layers_leaves_a_small_map_and_one_that_others_read()
  two_layers(10):assert_unchanged_by(band_layers)
  local s, between = two_layers(12)
  s:output("y", between)
  s:assert_unchanged_by(band_layers)
end

return tests
