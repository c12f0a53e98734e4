-- The passes on the core graph, on sizes that a run chooses.

local E = require("ir.expr")
local S = require("ir.size")
local Sketch = require("support.sketch")
local carry_state = require("optimise.state.carry")
local compact_constants = require("optimise.constants.compact_constants")
local constants = require("ir.constants")
local fold_batchnorm = require("optimise.fold_batchnorm")
local hoist_checks = require("optimise.hoist_checks")
local inline = require("optimise.fusion.inline")
local layout = require("optimise.layout")
local list = require("base.list")
local luaunit = require("luaunit")
local place = require("optimise.fusion.place")
local prune = require("optimise.prune")
local read_narrow = require("optimise.read_narrow")
local replace_slow_paths = require("optimise.replace_slow_paths")
local share = require("optimise.fusion.share")
local survey = require("optimise.fusion.survey")
local tensor = require("ir.tensor")

local tests = {}

local EVERYTHING = { fuse = { "reduce,concat" } }
local B, T = S.symbol("B", 1, 8), S.symbol("T", 1, 512)

---@return string the kinds of the top-level nodes after the passes, with those of a loop's body in brackets
local function kinds_after(s, ...)
  s:after(...)
  local function kinds(nodes)
    return table.concat(
      list.map(nodes, function(node)
        return node.body and ("[%s]"):format(kinds(node.body)) or node.kind
      end),
      " "
    )
  end
  return kinds(s.entry.nodes)
end

local function measured(s, name)
  return s:node(name):measure(s:input(name, {}, "int64"), 0, 6)
end

local function product(s, name, x)
  return s:node(name, "MatMul"):matmul(x, s:weights(name .. "_w", { x.shape[#x.shape], 4 }))
end

function tests.test_only_top_level_checks_of_the_callers_sizes_move_to_the_start()
  local s = Sketch.new()
  local b, count = s:node("first"), measured(s, "count")
  b:loop(2, function()
    b:require(S.less(B, 7))
  end)
  b:require(S.less(count, B))
  b:require(S.less(2, T))
  b:append({ kind = "check", holds = S.less(2, T), status = "SHAPE_MISMATCH" })
  luaunit.assertEquals(kinds_after(s, hoist_checks), "check measure [check] check")
  luaunit.assertIs(s.entry.nodes[1].holds, S.less(2, T))
end

function tests.test_prune_keeps_a_measure_for_a_node_a_check_or_an_outputs_shape()
  local s = Sketch.new()
  local x, b = s:input("x", { 6 }), s.b
  b:map(-x:slice(1, 0, measured(s, "unread")))
  b:require(S.less(measured(s, "checked"), 3))
  s:output("y", b:reduce("add", x:slice(1, 0, measured(s, "summed")), { 1 }))
  s:output("z", b:fill("float32", { 0, measured(s, "empty") }, 0))
  luaunit.assertEquals(kinds_after(s, prune), "measure check measure reduce map measure")
end

function tests.test_the_sizes_of_a_state_become_lengths()
  local s = Sketch.new()
  s:output("new", s:input("old", { B, 3 }))
  s.entry.inputs[1].state, s.entry.outputs[1].state = 1, 1
  carry_state(s.entry)
  luaunit.assertEquals(#s.entry.lengths, 1)
  luaunit.assertIs(s.entry.lengths[1].next, B)
end

function tests.test_read_narrow_and_layout_follow_symbolic_strides()
  local s = Sketch.new()
  s:pool("pool", s:node("widen"):cast(s:input("x", { B, 4, T, 6 }, "float16"), "float32"))
  luaunit.assertEquals(kinds_after(s, read_narrow, layout), "map map window")
  local copy = s.entry.nodes[2]
  luaunit.assertEquals({ copy.expr.view.tensor.name, copy.output.strides[4] }, { "x", 1 })
end

function tests.test_positions_are_narrowed_if_their_bound_fits()
  for bound, rules in pairs({ [1000] = { "narrow_index" }, [1 << 20] = {} }) do
    local s, length = Sketch.new(), S.symbol("length", 1, bound)
    s:node("scaled"):map(E.coordinate({ length }, 1) * length)
    s:after(replace_slow_paths)
    luaunit.assertEquals(s.entry.nodes[1].rules or {}, rules)
  end
end

function tests.test_a_scale_folds_into_weights_that_a_batch_repeats_unless_a_run_selects_it()
  for start, rules in pairs({ [0] = { "fold_batchnorm" }, [B - 1] = {} }) do
    local s = Sketch.new()
    local sums = product(s, "layer", s:input("x", { B, T, 3 }))
    s:node("scale"):map(sums * s:weights("scales", { 11 }):slice(1, start, 4))
    s:after(survey, inline.epilogues, fold_batchnorm)
    luaunit.assertEquals(list.without(s.entry.nodes[1].rules, { "fuse_epilogue" }), rules)
  end
end

function tests.test_a_constant_is_compacted_at_the_bound()
  local s = Sketch.new()
  local column = s:weights("table", { 20, 3 }):select(2, 1)
  s:node("sum"):map(s:input("x", { T, B }) + column:slice(1, 0, B))
  s:after(compact_constants)
  local kept = E.views(s.entry.nodes[1].expr)[2]
  luaunit.assertEquals({ kept.tensor.size, kept.strides }, { 8, { 0, 1 } })
  luaunit.assertEquals(
    constants.values(kept:select(1, 0):slice(1, 0, 8)),
    constants.values(column:slice(1, 0, 8))
  )
end

function tests.test_an_epilogue_splits_heads_and_a_map_reads_through_their_merging()
  local s = Sketch.new()
  local rows = product(s, "layer", s:input("x", { B * T, 3 }))
  local heads = s:node("heads"):map(-rows:try_reshape({ B, T, 2, 2 }):permute({ 1, 3, 2, 4 }))
  s:output("y", s:node("flat"):map(E.exp(heads:permute({ 1, 3, 2, 4 }):try_reshape({ B, T * 4 }))))
  luaunit.assertEquals(kinds_after(s, survey, inline.epilogues), "matmul")
  s = Sketch.new()
  local turned = s:node("copy"):copy(s:input("x", { B, 2, T, 3 }):permute({ 1, 3, 2, 4 }))
  s:output("y", s:node("flat"):map(E.exp(turned:try_reshape({ B * T, 6 }))))
  s:assert_after(
    function(entry)
      survey(entry)
      inline.maps(entry)
    end,
    [[
    map  # copy, flat; rules: fuse_elementwise
      output y<output float32[B, T, 2, 3]>
      expr exp(x<input float32[B, T, 2, 3] strides [T * 6, 3, T * 3, 1]>)
    ]]
  )
end

function tests.test_both_parts_of_a_long_sum_take_the_map_before_it()
  local s = Sketch.new(EVERYTHING)
  local sizes = s:node("abs"):map(E.abs(s:input("x", { S.symbol("samples", 1, 100000), 3 })))
  s:node("sum", "ReduceSum"):reduce("add", sizes, { 1 })
  luaunit.assertEquals(kinds_after(s, survey, inline.epilogues, inline.reductions), "reduce reduce reduce")
end

function tests.test_pieces_take_an_epilogue_or_are_interleaved()
  local s = Sketch.new(EVERYTHING)
  local parts = { product(s, "left", s:input("a", { B, 3 })), product(s, "right", s:input("b", { T, 3 })) }
  s:output("y", s:node("relu"):map(E.max(s:node("both", "Concat"):concat(parts, 1), 0)))
  luaunit.assertEquals(kinds_after(s, survey, inline.epilogues, inline.pieces), "matmul matmul")
  s = Sketch.new(EVERYTHING)
  local count = S.symbol("count", 0, 9)
  parts = { s:input("a", { 1, count }), s:input("b", { 1, count }) }
  s:output("y", s:node("both", "Concat"):concat(parts, 1):permute({ 2, 1 }))
  luaunit.assertEquals(kinds_after(s, survey, inline.interleavings), "map")
end

function tests.test_a_piece_is_placed_only_where_its_strides_are_known()
  for order, kinds in pairs({ before = "measure map map", after = "map measure map map" }) do
    local s = Sketch.new(EVERYTHING)
    local count = order == "before" and measured(s, "count")
    local piece = s:node("piece"):map(-s:input("x", { B, T }))
    local other = s:input("other", { B, 6 }):slice(2, 0, count or measured(s, "count"))
    s:output("y", s:node("both", "Concat"):concat({ other, piece }, 2))
    luaunit.assertEquals(kinds_after(s, survey, place.concats), kinds)
  end
end

function tests.test_an_outputs_copy_stays_after_a_check_of_its_sizes()
  local s = Sketch.new()
  local count = measured(s, "count")
  local first = s:node("first"):map(-s:input("x", { 6 }):slice(1, 0, count))
  s.b:require(S.less(count, B))
  s:output("y", first)
  s:assert_unchanged_by(place.outputs)
end

function tests.test_the_last_band_of_rows_is_shorter_and_a_measure_parts_no_neighbours()
  local s = Sketch.new()
  local x, b = s:input("x", { B, T, 400 }), s:node("centre", "Softmax")
  local largest = b:reduce("max", x, { 3 })
  local count = b:measure(s:input("count", {}, "int64"), 0, 6)
  b:map((x - largest) * E.cast(E.coordinate(x.shape, 2) + count, "float32"))
  s:assert_after(
    function(entry)
      survey(entry)
      share.rows(entry)
    end,
    [[
    measure symbol centre  # centre
      input count<input int64[]>
    loop space {shape [B, (T + 4) / 5]} parallel total T length 5 symbol band_rows start band_start  # centre; rules: fuse_rows
      body
        reduce max shape [band_rows, 400]  # centre
          output centre<private float32[band_rows]>
          expr x<input float32[band_rows, 400] by [T * 400, 2000]>
          epilogue result
        map  # centre
          output centre#2<float32[band_rows, 400] by [T * 400, 2000]>
          %1 = sub(x<input float32[band_rows, 400] by [T * 400, 2000]>, centre<private float32[band_rows, 400] strides [1, 0]>)
          expr mul(%1, cast.float32(add(index<index int64[band_rows, 400] strides [1, 0] from band_start>, centre)))
    ]]
  )
end

function tests.test_a_result_that_is_measured_stays_out_of_loops()
  local s = Sketch.new()
  local x, b = s:input("x", { T }, "int64"), s:node("centre", "Softmax")
  local largest = b:reduce("max", x, { 1 })
  b:measure(largest, 0, 6)
  b:map(x - largest)
  luaunit.assertEquals(kinds_after(s, survey, share.rows), "reduce measure map")
end

function tests.test_attention_shares_bands_whatever_the_range()
  for _, range in ipairs({ { 1, 3 }, { 0, 512 }, { -2, 300 }, { 2000, 4096 } }) do
    local s, length = Sketch.new(), S.symbol("length", range[1], range[2])
    local x = s:input("x", { 2, length, 8 })
    local scores = s:node("scores", "MatMul"):matmul(x, x:permute({ 1, 3, 2 }))
    local b = s:node("softmax", "Softmax")
    local powers = b:map(E.exp(scores - b:reduce("max", scores, { 3 })))
    s:node("mixed", "MatMul"):matmul(powers, x)
    luaunit.assertEquals(kinds_after(s, survey, share.rows), "[matmul reduce map matmul]")
    local room = s.entry.nodes[1].body[1].output.tensor
    luaunit.assertEquals(room.role, "private")
    luaunit.assertTrue(tensor.bytes(room) <= 4 * math.min(range[2] ^ 2, math.max(1 << 18, 24 * range[2])))
  end
end

function tests.test_an_excitation_takes_a_ranged_batch_and_map()
  local s = Sketch.new()
  local x = s:input("x", { B, T, 4 })
  local gate = product(s, "expand", product(s, "reduce", s:node("pool", "ReduceSum"):reduce("add", x, { 2 })))
  s:node("scale"):map(x * gate)
  luaunit.assertEquals(kinds_after(s, survey, share.excitations), "reduce [matmul matmul] map")
end

return tests
