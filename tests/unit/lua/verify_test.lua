-- The verifier passes a sound core graph and names each way of breaking it.

local E = require("ir.expr")
local list = require("base.list")
local luaunit = require("luaunit")
local tensor = require("ir.tensor")
local verify = require("ir.verify")
local view = require("ir.view")

local tests = {}

local function matrix(role, dtype)
  return view.dense(tensor.new(role, role, dtype or "float32", 6), { 2, 3 })
end

local X, TEMPORARY, Y = matrix("input"), matrix("temporary"), matrix("output")

local function map(output, value)
  return { kind = "map", sources = { { name = "culprit" } }, output = output, expr = E.of(value) }
end

local function check(nodes)
  verify({ nodes = nodes, outputs = { { name = "y", view = Y } } }, "some_pass")
end

local function assert_fault(fault, nodes)
  luaunit.assertErrorMsgContains("after some_pass, " .. fault .. ":\nmap  # culprit", check, nodes)
end

---A loop that copies X to Y a row at a time.
local function row_loop(turns)
  local space = { shape = { turns } }
  local function row(whole)
    return view.dense(tensor.moving(whole.tensor, space, { 3 }), { 3 })
  end
  return { kind = "loop", sources = {}, space = space, body = { map(row(Y), row(X)) } }
end

function tests.test_sound_graphs_pass()
  luaunit.assertTrue(pcall(check, { map(TEMPORARY, X:reverse(2)), map(Y, TEMPORARY + X) }))
  luaunit.assertTrue(pcall(check, { row_loop(2) }))
end

function tests.test_a_view_is_refused_exactly_when_an_element_lies_outside()
  for offset = -1, 6 do
    for row_stride = -4, 4 do
      for column_stride = -3, 3 do
        local inside = true
        for element = 0, 5 do
          local place = offset + element // 3 * row_stride + element % 3 * column_stride
          inside = inside and place >= 0 and place < 6
        end
        local read = view.new(X.tensor, { 2, 3 }, { row_stride, column_stride }, offset)
        luaunit.assertEquals(pcall(check, { map(Y, read) }), inside, read:key())
      end
    end
  end
  assert_fault("a view is empty or leaves its tensor", { map(Y:slice(1, 0, 0), X:slice(1, 0, 0)) })
end

function tests.test_a_record_is_closed()
  local function assert_refused(fault, changes, node)
    node = list.changed(node or map(Y, X), changes)
    local message = ("after some_pass, in a node of the kind %s, %s"):format(node.kind, fault)
    luaunit.assertErrorMsgContains(message, check, { node })
  end
  assert_refused("its kind is unknown", { kind = "fold" })
  assert_refused("the field tiling is not among those of its kind", { tiling = "4x3" })
  assert_refused("the field combine is not among those of its kind", { combine = "add" })
  assert_refused("the field combine is missing", { kind = "scan" })
  assert_refused("the field combine is not add|mul|max|min", { kind = "scan", combine = "fma" })
  assert_refused("the field expr is not expr", { expr = X })
  assert_refused("the field output is not view", { output = Y.tensor })
  assert_refused("the field sources is not sources", { sources = { name = "culprit" } })
  assert_refused("the field rules is not strings", { rules = { "winograd", 1 } })
  assert_refused("the field space is not space", { space = { shape = { 2.0 } } }, row_loop(2))
  assert_refused("the field parallel is not boolean", { parallel = 1 }, row_loop(2))
end

function tests.test_moving_views()
  assert_fault("a view is empty or leaves its tensor", { row_loop(3) })
  assert_fault("a view moves with a loop that it is outside of", row_loop(2).body)
end

function tests.test_reads_and_writes()
  assert_fault("it reads a tensor that nothing has written", { map(Y, TEMPORARY), map(TEMPORARY, X) })
  assert_fault("it writes an input or a constant", { map(X, X) })
  assert_fault("it writes an input or a constant", { map(matrix("constant"), X) })
  assert_fault("it writes an element twice", { map(Y:select(1, 0):insert_axis(1, 2), X) })
  luaunit.assertErrorMsgContains("nothing writes an output after some_pass", check, { map(TEMPORARY, X) })
end

function tests.test_expressions()
  assert_fault("an operand does not have the node's shape", { map(Y, X:move_axis(1, 2)) })
  assert_fault("only an epilogue has a result", { map(Y, E.result("float32")) })
  assert_fault("the value does not have the output's type", { map(Y, matrix("input", "int32")) })
end

return tests
