-- The source graph that the importer makes from decoded ONNX messages.

local graph = require("read.onnx.graph")
local host = require("host")
local luaunit = require("luaunit")
local order = require("read.order")
local tensors = require("read.onnx.tensors")
local values = require("read.onnx.values")

local tests = {}

local function words(text)
  local list = {}
  for word in text:gmatch("%S+") do
    list[#list + 1] = word == "_" and "" or word
  end
  return list
end

local function node(op, inputs, outputs, fields)
  fields = fields or {}
  fields.op, fields.inputs, fields.outputs = op, words(inputs), words(outputs)
  return fields
end

local function subgraph(name, nodes, output)
  return { name = name, graph = { nodes = nodes, outputs = { { name = output } } } }
end

local function definition(name, inputs, outputs, nodes, fields)
  fields = node(nil, inputs, outputs, fields)
  fields.name, fields.nodes = name, nodes
  return fields
end

local function import(nodes, functions)
  local main = { nodes = nodes, inputs = { { name = "x" } }, outputs = { { name = "y" } } }
  local model = { graph = main, functions = functions, opsets = { { domain = "ai.onnx", version = 17 } } }
  local source = graph.read(model, tensors.reader())
  order.sort(source)
  return source
end

local function listing(source)
  local lines = {}
  for i, item in ipairs(source.nodes) do
    local outputs, inputs = table.concat(item.outputs, ","), table.concat(item.inputs, ",")
    lines[i] = ("%s: %s = %s(%s)"):format(item.name, outputs, item.op, inputs)
  end
  return lines
end

local function packed(format, ...)
  return host.buffer(string.pack("<" .. format, ...))
end

function tests.test_typed_fields_become_dense_elements()
  for _, case in ipairs({
    { 3, "int32_data", packed("i4i4", -2, 3), "\xfe\3" },
    { 9, "int32_data", packed("i4i4", 256, 0), "\1\0" },
    { 9, "raw_data", host.buffer("\7\0"), "\1\0" },
    { 10, "int32_data", packed("i4i4", 0x3c00, 0xc000), "\0\x3c\0\xc0" },
    { 12, "uint64_data", packed("i8i8", 0xffffffff, 1), "\xff\xff\xff\xff\1\0\0\0" },
    { 7, "int64_data", packed("i8i8", -1, 2), string.pack("<i8i8", -1, 2) },
    { 11, "double_data", packed("dd", 0.1, 2), string.pack("<dd", 0.1, 2) },
  }) do
    local tensor = tensors.reader():dense({ element_type = case[1], shape = { 2 }, [case[2]] = case[3] })
    luaunit.assertEquals(tensor.data:bytes(), case[4])
  end
end

function tests.test_empty_tensors_and_types_that_ingot_lacks()
  luaunit.assertEquals(tensors.reader():dense({ element_type = 1, shape = { 3, 0 } }).data:size(), 0)
  luaunit.assertEquals(tensors.reader():dense({ element_type = 8 }), { dtype = "string", shape = {} })
end

function tests.test_sparse_coordinates()
  local function densify(...)
    return tensors.reader():sparse({
      shape = { 2, 3 },
      values = { element_type = 2, shape = { 2 }, raw_data = host.buffer("ab") },
      indices = { element_type = 7, shape = { 2, 2 }, raw_data = packed("i8i8i8i8", ...) },
    })
  end
  luaunit.assertEquals(densify(0, 1, 1, 2).data:bytes(), "\0a\0\0\0b")
  luaunit.assertFalse((pcall(densify, 0, 3, 1, 2)))
  luaunit.assertFalse((pcall(densify, 0, 1, 1, -1)))
end

function tests.test_attributes_without_a_value_or_a_type()
  luaunit.assertEquals(values.attribute({ type = 2 }), { type = "int", value = 0 })
  luaunit.assertEquals(values.attribute({ type = 7 }), { type = "ints", value = {} })
  luaunit.assertEquals(values.attribute({ float = 0.5 }), { type = "float", value = 0.5 })
  luaunit.assertEquals(values.attribute({ type = 13 }), { type = "other" })
end

function tests.test_the_models_own_node_names_come_first()
  local source = import({
    node("A", "x", "_ a"),
    node("B", "a", "b", { name = "a" }),
    node("C", "b", "c", { name = "a" }),
    node("D", "c", "y"),
    node("E", "y", ""),
    node("E", "y", ""),
    node("E", "y", ""),
  })
  local expected = { "A_a: ,a = A(x)", "a: b = B(a)", "a_c: c = C(b)", "y: y = D(c)" }
  table.move({ "E:  = E(y)", "E_:  = E(y)", "E__:  = E(y)" }, 1, 3, 5, expected)
  luaunit.assertEquals(listing(source), expected)
end

function tests.test_sorting_counts_what_subgraphs_capture()
  local source = import({
    node(
      "If",
      "x",
      "y",
      { attributes = { subgraph("then", { node("B", "t", "u"), node("A", "late", "t") }, "u") } }
    ),
    node("Other", "x", "other"),
    node("Late", "x", "late"),
  })
  luaunit.assertEquals(listing(source), { "late: late = Late(x)", "y: y = If(x)", "other: other = Other(x)" })
  luaunit.assertEquals(listing(source.nodes[2].attributes["then"].value), { "t: t = A(late)", "u: u = B(t)" })
end

function tests.test_a_long_chain_in_reverse_needs_no_deep_stack()
  local length, nodes = 20000, { node("Last", "t1", "y") }
  for i = 1, length do
    nodes[i + 1] = node("Step", i < length and "t" .. i + 1 or "x", "t" .. i)
  end
  local sorted = import(nodes).nodes
  luaunit.assertEquals({ sorted[1].inputs[1], sorted[length + 1].op }, { "x", "Last" })
end

function tests.test_inlined_tensors_avoid_the_models_names()
  local body = { node("A", "p q", "t"), node("B", "t", "r s", { name = "last" }) }
  local nodes = { node("F", "x", "f/t", { name = "f" }), node("C", "f/t", "y") }
  luaunit.assertEquals(listing(import(nodes, { definition("F", "p q", "r s", body) })), {
    "f/t: f/t_ = A(x,)",
    "f/last: f/t,f/s = B(f/t_)",
    "y: y = C(f/t)",
  })
end

function tests.test_a_function_that_returns_its_input()
  local source = import({ node("F", "x", "y", { name = "f" }) }, { definition("F", "p", "p", {}) })
  luaunit.assertEquals(listing(source), { "f/y: y = Identity(x)" })
end

function tests.test_overloads_and_a_functions_own_opset()
  local special = { overload = "o", opsets = { { version = 13 } } }
  local functions = {
    definition("F", "p", "r", { node("Plain", "p", "r") }),
    definition("F", "p", "r", { node("Special", "p", "r") }, special),
  }
  local nodes = import({ node("F", "x", "t"), node("F", "t", "y", { overload = "o" }) }, functions).nodes
  luaunit.assertEquals(
    { nodes[1].op, nodes[1].opset, nodes[2].op, nodes[2].opset },
    { "Plain", 17, "Special", 13 }
  )
end

function tests.test_attribute_references_pass_through_nested_calls()
  local function references(...)
    local attributes = {}
    for i, name in ipairs({ ... }) do
      attributes[i] = { name = name, reference = name }
    end
    return attributes
  end
  local inner_body = { node("Op", "p", "r", { attributes = references("given", "defaulted", "absent") }) }
  local outer_body = { node("Inner", "p", "r", { attributes = references("given", "defaulted") }) }
  local source = import({ node("Outer", "x", "y", { attributes = { { name = "given", int = 1 } } }) }, {
    definition("Inner", "p", "r", inner_body, { defaults = { { name = "defaulted", int = 2 } } }),
    definition("Outer", "p", "r", outer_body),
  })
  local expected = { given = { type = "int", value = 1 }, defaulted = { type = "int", value = 2 } }
  luaunit.assertEquals(source.nodes[1].attributes, expected)
end

function tests.test_subgraphs_in_and_into_functions_keep_their_own_scopes()
  local own = subgraph("own", { node("A", "p", "x") }, "x")
  local body = { node("If", "p", "r", { attributes = { own, { name = "passed", reference = "g" } } }) }
  local passed = subgraph("g", { node("B", "x", "p") }, "p")
  local call = node("F", "x", "y", { name = "f", attributes = { passed } })
  local attributes = import({ call }, { definition("F", "p", "r", body) }).nodes[1].attributes
  luaunit.assertEquals(listing(attributes.own.value), { "f/x: f/r/own/x = A(x)" })
  luaunit.assertEquals(attributes.own.value.outputs[1].name, "f/r/own/x")
  luaunit.assertEquals(listing(attributes.passed.value), { "p: p = B(x)" })
end

return tests
