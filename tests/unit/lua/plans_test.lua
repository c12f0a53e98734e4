-- The parts that kernels' plans are made from: loops, tasks, named strides and the roles of operands.

local E = require("ir.expr")
local Strides = require("kernels.text.strides")
local index = require("kernels.text.index")
local list = require("base.list")
local loops = require("kernels.text.loops")
local luaunit = require("luaunit")
local name_roles = require("kernels.text.roles")
local tensor = require("ir.tensor")
local view = require("ir.view")

local tests = {}

local function texts(...)
  return list.map({ ... }, tostring)
end

function tests.test_a_loop_over_one_vector_has_constants_for_its_counter_and_lanes()
  local short, whole, long = loops.vectors("x", 5, 8), loops.vectors("x", 16, 8), loops.vectors("x", 17, 8)
  luaunit.assertEquals(texts(short.head, short.at, short.lanes), { "false", "0", "5" })
  luaunit.assertEquals(tostring(whole.head), "for (ptrdiff_t x = 0; x < 16; x += LANES)")
  luaunit.assertNil(whole.lanes)
  luaunit.assertEquals(texts(long.lanes, long.left), { "lanes", "17 - x" })
end

function tests.test_tasks_name_only_the_coordinates_that_vary()
  local kernel = {}
  local tasks = loops.tasks(kernel, { "row", 3 }, { "plane", 1 }, { "first", 100, 64 })
  luaunit.assertEquals({ kernel.tasks, tasks.at.plane.value, tasks.at.first.high }, { 6, 0, 64 })
  luaunit.assertEquals(
    texts(table.unpack(tasks.coordinates)),
    { "const ptrdiff_t row = task / 2;", "const ptrdiff_t first = task % 2 * 64;" }
  )
  tasks = loops.tasks(kernel, { "row", 3 }, { "first", 64, 64 })
  luaunit.assertEquals(tostring(tasks.head), "for (ptrdiff_t row = job->begin; row < job->end; row++)")
  luaunit.assertEquals(tasks.coordinates, {})
  luaunit.assertFalse(loops.tasks(kernel, { "row", 1 }).head)
end

function tests.test_a_stride_has_one_name_unless_an_int_could_overflow()
  local strides, y = Strides.new(), index.variable("y")
  local function at(...)
    return tostring(strides:at("p.input", { ... }))
  end
  luaunit.assertEquals(at({ y, 24, "y" }, { 3, 1, "x" }), "p.input + y * input_y_stride + 3")
  luaunit.assertEquals(
    at({ 2, 24, "y" }, { y, -7, "y" }),
    "p.input + input_y_stride * 2 + y * input_y_stride2"
  )
  luaunit.assertEquals(at({ 1 << 27, 24, "y" }, { y, 1 << 31, "z" }), "p.input + y * 2147483648 + 3221225472")
  luaunit.assertEquals(
    texts(table.unpack(strides.statements)),
    { "enum { input_y_stride = 24 };", "enum { input_y_stride2 = -7 };" }
  )
end

function tests.test_operands_are_named_for_their_part_in_the_expression()
  local function operand(role, shape)
    return view.dense(tensor.new(role, "", "float32", list.product(shape)), shape):broadcast({ 2, 3 })
  end
  local gain, shift = operand("constant", { 3 }), operand("constant", { 3 })
  local total, skip, other =
    operand("input", { 2, 1 }), operand("input", { 2, 3 }), operand("input", { 2, 3 })
  local roles = {}
  name_roles(((E.result("float32") * gain + shift) / total + skip) * other, roles)
  luaunit.assertEquals(roles, {
    [gain.tensor] = "scale",
    [shift.tensor] = "bias",
    [total.tensor] = "divisor",
    [skip.tensor] = "residual",
  })
end

return tests
