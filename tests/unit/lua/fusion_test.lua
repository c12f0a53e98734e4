-- The rules of fusion, each alone.

local E = require("ir.expr")
local Sketch = require("support.sketch")
local inline = require("optimise.fusion.inline")
local place = require("optimise.fusion.place")
local share = require("optimise.fusion.share")
local split_epilogues = require("optimise.split_epilogues")
local survey = require("optimise.fusion.survey")

local tests = {}

local POINTWISE = { kernel = { 1 }, strides = { 1 }, dilations = { 1 }, pads = { 0 } }
local EVERYTHING = { fuse = { "reduce,concat" } }

---@param ... fun(entry: Entry)
---@return fun(entry: Entry) those passes, after the survey that all of them need
local function surveyed(...)
  local passes = { survey, ... }
  return function(entry)
    for _, pass in ipairs(passes) do
      pass(entry)
    end
  end
end

---@param s Sketch
---@param name string
---@param x View
---@return View
local function product(s, name, x)
  return s:node(name, "MatMul"):matmul(x, s:weights(name .. "_w", { x.shape[#x.shape], 4 }))
end

function tests.test_maps_join_unless_two_nodes_read_the_first()
  local s = Sketch.new()
  local shared = s:node("shared"):map(E.exp(s:input("x", { 6 })))
  local first = s:node("first"):map(shared + 1)
  s:output("y", s:node("last"):map(first * 2))
  s:output("z", s:node("other"):map(-shared))
  s:assert_after(
    surveyed(inline.maps),
    [[
    map  # shared
      output shared<float32[6]>
      expr exp(x<input float32[6]>)
    map  # first, last; rules: fuse_elementwise
      output y<output float32[6]>
      expr mul(add(shared<float32[6]>, 1.0), 2.0)
    map  # other; rules: fuse_elementwise
      output z<output float32[6]>
      expr neg(shared<float32[6]>)
    ]]
  )
end

function tests.test_without_fusion_only_the_steps_of_one_operator_join()
  local s = Sketch.new({ fusion = { "false" } })
  local b = s:node("whole")
  local whole = b:map(b:map(s:input("x", { 6 }) + 1) * 2)
  s:output("y", s:node("next"):map(-whole))
  s:assert_after(
    surveyed(inline.maps_within_operators, inline.maps),
    [[
    map  # whole; rules: fuse_elementwise
      output whole<float32[6]>
      expr mul(add(x<input float32[6]>, 1.0), 2.0)
    map  # next; rules: fuse_elementwise
      output y<output float32[6]>
      expr neg(whole<float32[6]>)
    ]]
  )
end

function tests.test_a_reduction_takes_the_map_before_it()
  local s = Sketch.new(EVERYTHING)
  local sizes = s:node("abs"):map(E.abs(s:input("x", { 2, 3 })))
  s:output("y", s:node("sum", "ReduceSum"):reduce("add", sizes, { 2 }))
  s:assert_after(
    surveyed(inline.reductions),
    [[
    reduce add shape [2, 3]  # abs, sum; rules: fuse_reduction
      output sum<float32[2]>
      expr abs(x<input float32[2, 3]>)
      epilogue result
    map
      output y<output float32[2, 1]>
      expr sum<float32[2, 1]>
    ]]
  )
end

function tests.test_an_epilogue_takes_both_branches_of_a_fork()
  local s = Sketch.new()
  local sums = product(s, "layer", s:input("x", { 2, 3 }))
  local gate = s:node("sigmoid"):map(E.sigmoid(sums))
  s:output("y", s:node("times"):map(sums * gate))
  s:assert_after(
    surveyed(inline.epilogues),
    [[
    matmul  # layer, sigmoid, times; rules: fuse_epilogue
      output y<output float32[2, 4]>
      input x<input float32[2, 3]>
      weights layer_w<constant float32[3, 4]>
      epilogue mul(result, sigmoid(result))
    ]]
  )
end

function tests.test_each_piece_takes_the_epilogue()
  local s = Sketch.new(EVERYTHING)
  local x = s:input("x", { 2, 3 })
  local parts = { product(s, "left", x), product(s, "right", x) }
  local both = s:node("both", "Concat"):concat(parts, 2)
  s:output("y", s:node("relu"):map(E.max(both, 0)))
  s:assert_after(
    surveyed(inline.epilogues, inline.pieces),
    [[
    matmul  # left, both, relu; rules: fuse_epilogue
      output y<output float32[2, 4] strides [8, 1]>
      input x<input float32[2, 3]>
      weights left_w<constant float32[3, 4]>
      epilogue max(0.0, result)
    matmul  # right, both, relu; rules: fuse_epilogue
      output y<output float32[2, 4] strides [8, 1] from 4>
      input x<input float32[2, 3]>
      weights right_w<constant float32[3, 4]>
      epilogue max(0.0, result)
    ]]
  )
end

function tests.test_a_shuffle_chooses_among_the_pieces()
  local s = Sketch.new(EVERYTHING)
  local both = s:node("both", "Concat"):concat({ s:input("a", { 1, 3 }), s:input("b", { 1, 3 }) }, 1)
  s:output("y", both:permute({ 2, 1 }))
  s:assert_after(
    surveyed(inline.interleavings),
    [[
    map  # both; rules: fuse_concat
      output y<output float32[3, 2]>
      expr where(eq(cast.int32(index<index int64[3, 2] strides [0, 1]>), 1), b<input float32[3, 2] strides [1, 0]>, a<input float32[3, 2] strides [1, 0]>)
    ]]
  )
end

function tests.test_a_convolution_applies_its_gate()
  local s = Sketch.new()
  local gated = s:node("gated"):map(s:input("x", { 1, 2, 5 }, nil, { 1, 3, 2 }) * s:input("g", { 1, 2, 1 }))
  s:output("y", s:node("conv", "Conv"):conv(gated, s:weights("w", { 3, 2, 1 }), 1, POINTWISE, { 5 }))
  s:assert_after(
    surveyed(inline.gates),
    [[
    conv geometry {dilations [1], kernel [1], pads [0], strides [1]} gated_dtype float32  # gated, conv; rules: fuse_gate
      output conv<float32[1, 5, 1, 3]>
      input x<input float32[1, 5, 1, 2]>
      weights w<constant float32[1, 2, 3] strides [0, 1, 2]>
      gate g<input float32[1, 5, 1, 2] strides [0, 0, 0, 1]>
      epilogue result
    map
      output y<output float32[1, 3, 5]>
      expr conv<float32[1, 3, 5] strides [0, 1, 3]>
    ]]
  )
end

function tests.test_a_piece_with_another_reader_lives_in_the_concat()
  local s = Sketch.new(EVERYTHING)
  local piece = s:node("piece"):map(-s:input("x", { 3 }))
  local other = s:node("other"):map(piece + 1)
  s:output("y", s:node("both", "Concat"):concat({ piece, other }, 1))
  s:assert_after(
    surveyed(place.concats),
    [[
    map  # piece, both; rules: fuse_concat
      output y<output float32[3]>
      expr neg(x<input float32[3]>)
    map  # other, both; rules: fuse_concat
      output y<output float32[3] from 3>
      expr add(y<output float32[3]>, 1.0)
    ]]
  )
end

function tests.test_an_outputs_copy_follows_its_map()
  local s = Sketch.new()
  local x = s:input("x", { 3 })
  local first, second = s:node("first"):map(-x), s:node("second"):map(x + 1)
  s:output("z", second)
  s:output("y", first)
  s:assert_after(
    place.outputs,
    [[
    map  # first
      output first<float32[3]>
      expr neg(x<input float32[3]>)
    map
      output y<output float32[3]>
      expr first<float32[3]>
    map  # second
      output second<float32[3]>
      expr add(x<input float32[3]>, 1.0)
    map
      output z<output float32[3]>
      expr second<float32[3]>
    ]]
  )
end

function tests.test_a_reduction_and_its_reader_share_bands_of_rows()
  local s = Sketch.new()
  local x, b = s:input("x", { 4, 1024 }), s:node("centre", "Softmax")
  s:output("y", b:map(x - b:reduce("max", x, { 2 })))
  s:assert_after(
    surveyed(share.rows),
    [[
    loop space {shape [2]} parallel  # centre; rules: fuse_rows
      body
        reduce max shape [2, 1024]  # centre
          output centre<private float32[2]>
          expr x<input float32[2, 1024] by [2048]>
          epilogue result
        map  # centre
          output centre#2<private float32[2, 1024]>
          expr sub(x<input float32[2, 1024] by [2048]>, centre<private float32[2, 1024] strides [1, 0]>)
        map
          output y<output float32[2, 1024] by [2048]>
          expr centre#2<private float32[2, 1024]>
    ]]
  )
end

function tests.test_a_reduction_down_columns_shares_nothing()
  local s = Sketch.new()
  local x, b = s:input("x", { 4, 1024 }), s:node("centre", "Softmax")
  s:output("y", b:map(x - b:reduce("max", x, { 1 })))
  s:assert_unchanged_by(surveyed(share.rows))
end

function tests.test_the_layers_of_an_excitation_share_a_kernel()
  local s = Sketch.new()
  local x = s:input("x", { 5, 4 })
  local gate = product(s, "expand", product(s, "reduce", s:node("pool", "ReduceSum"):reduce("add", x, { 1 })))
  s:output("y", s:node("scale"):map(x * gate))
  s:assert_after(
    surveyed(share.excitations),
    [[
    reduce add shape [4, 5]  # pool
      output pool<float32[4]>
      expr x<input float32[4, 5] strides [1, 4]>
      epilogue result
    loop space {shape []} parallel  # reduce, expand; rules: fuse_excitation
      body
        matmul  # reduce
          output reduce<private float32[1, 4]>
          input pool<float32[1, 4]>
          weights reduce_w<constant float32[4, 4]>
          epilogue result
        matmul  # expand
          output expand<float32[1, 4]>
          input reduce<private float32[1, 4]>
          weights expand_w<constant float32[4, 4]>
          epilogue result
    map  # scale
      output scale<float32[5, 4]>
      expr mul(x<input float32[5, 4]>, expand<float32[5, 4] strides [0, 1]>)
    map
      output y<output float32[5, 4]>
      expr scale<float32[5, 4]>
    ]]
  )
end

function tests.test_a_short_epilogue_leaves_the_residual_to_a_map()
  local s = Sketch.new({ knob = { "EPI_SPLIT=0" } })
  local sums = product(s, "layer", s:input("x", { 2, 3 }))
  local biased = s:node("bias"):map(sums + s:weights("b", { 4 }))
  s:output("y", s:node("residual"):map(biased + s:input("r", { 2, 4 })))
  s:assert_after(
    surveyed(inline.epilogues, split_epilogues),
    [[
    matmul  # layer, bias, residual; rules: fuse_epilogue
      output layer<float32[2, 4]>
      input x<input float32[2, 3]>
      weights layer_w<constant float32[3, 4]>
      epilogue add(result, b<constant float32[2, 4] strides [0, 1]>)
    map  # layer
      output y<output float32[2, 4]>
      expr add(layer<float32[2, 4]>, r<input float32[2, 4]>)
    ]]
  )
end

return tests
