-- The parts of the C file, each alone: its listing, its helpers, its calls and its comments.

local E = require("ir.expr")
local Library = require("kernels.text.library")
local Listing = require("emit.listing")
local Module = require("ir.module")
local Sketch = require("support.sketch")
local calls = require("emit.calls")
local comments = require("emit.comments")
local list = require("base.list")
local luaunit = require("luaunit")
local compile = require("build.compile")
local symbols = require("emit.symbols")
local tensor = require("ir.tensor")

local tests = {}

---@return Program a pooling of channels-last input, whose result a map scales
local function pooled()
  local s = Sketch.new()
  local largest = tensor.hold(s:pool("pool", s:input("x", { 1, 8, 4, 6 }, nil, { 1, 3, 4, 2 })), "*/ largest")
  local gain = tensor.hold(s:weights("gain", { 6 }), "gain")
  s:output("y", s:node("scale", "Mul"):map(E.load(largest) * gain))
  local module = Module.new()
  module:add(s.entry)
  return compile.plan(module:close(), s.entry.settings)
end

function tests.test_a_piece_knows_its_line_whatever_the_formatter_does()
  local listing = Listing.new()
  listing:add({ text = "one\ntwo\n" })
  listing:add({ text = "a; b;", is_draft = true })
  listing:add({ text = "kept;  as is\n" })
  listing:add({ text = "c;", is_draft = true })
  luaunit.assertEquals(
    listing:finish((listing:drafts():gsub("; ", ";\n"))),
    "one\ntwo\na;\nb;\n\nkept;  as is\nc;\n\n"
  )
  local lines = list.map(listing.pieces, function(piece)
    return piece.line
  end)
  luaunit.assertEquals(lines, { 1, 3, 6, 7 })
end

function tests.test_a_formatter_that_loses_a_piece_is_an_error()
  local listing = Listing.new()
  listing:add({ text = "a;", is_draft = true })
  local _, problem = pcall(listing.finish, listing, "")
  luaunit.assertStrContains(problem.message, "clang-format left out")
end

function tests.test_lines_break_only_between_phrases()
  local phrase = ("word "):rep(9) .. "end,"
  local expected = ("> %s %s\n  %s"):format(phrase, phrase, phrase)
  luaunit.assertEquals(Listing.filled("> ", { phrase, phrase, phrase }, "  "), expected)
end

function tests.test_a_kernel_gets_the_helpers_that_it_asked_for_and_theirs()
  local library = Library.new({
    "static float inner(float x) { return __builtin_sinf(__builtin_fabsf(x)); }\n",
    "static float inner(float x) { return x; }\n\n"
      .. "/* Not unused. */\nstatic float outer(float x) {\n    return inner(x);\n}\n"
      .. "static float unused(float x) { return __builtin_cosf(x); }\n",
  })
  local needed, inexact = library:needed_by({ { words = { outer = true, x = true }, definitions = {} } })
  luaunit.assertEquals({ list.names(needed), inexact }, { { "inner", "outer" }, { "sinf" } })
  luaunit.assertEquals({ needed[1].prototype, needed[2].prototype }, { nil, "static float outer(float x)" })
end

function tests.test_calls_name_their_nodes_and_operands()
  local program, listing = pooled(), Listing.new()
  calls.write(program, program.module.main, listing)
  luaunit.assertEquals(
    listing:finish(""),
    [[
static void run_model(struct run *run, unsigned char *arena, const float *in_x, float *out_y) {
    /* pool (MaxPool) */
    call_kernel_pool(run, ALONE, 4,
        /* input */ in_x,
        /* output */ at_largest);
    /* scale (Mul) */
    call_kernel_scale(run, ALONE, 24,
        /* input */ at_largest,
        /* scale */ weight_gain,
        /* output */ at_scale);
    /* the copy to y */
    call_kernel_y(run, ALONE, 8,
        /* input */ at_scale,
        /* output */ out_y);
}

]]
  )
end

function tests.test_comments_have_the_models_shapes_and_the_order_in_memory()
  local program = pooled()
  local describe, pool = comments.tensors(program), symbols.of(program).functions[1]
  luaunit.assertEquals(
    describe(program.memory.buffers[1].tensor, ""),
    '/* "\\x2a/ largest" [1, 8, 4, 6], as float32 [4 rows][6 columns][8 channels] */'
  )
  luaunit.assertEquals(
    describe(program.weights.entries[1].tensor, ""),
    '/* "gain" [6], as float32 row-major */'
  )
  program.module.plans[pool.users[1].origin].reason = "asked for"
  local comment = comments.kernel(pool, program.module.plans, program.schedule)
  luaunit.assertStrContains(comment, "For:      pool (MaxPool in float32: asked for)\n")
  luaunit.assertStrContains(
    comment,
    "max pooling of [1, 8, 4, 6] into [1, 8, 4, 6]; window 3x3, strides 1x1,"
  )
  luaunit.assertStrContains(comment, "p.input: float32 [4 rows][6 columns][8 channels]\n")
end

return tests
