-- The diagnostics of lowering that are simplest to reach with operators declared for the purpose.
-- tests/compiler/build/test_lowering_errors.py has the others.

local annotate = require("source.annotate")
local blockers = require("base.blockers")
local common = require("ops.common")
local errors = require("base.errors")
local luaunit = require("luaunit")
local registry = require("ops.registry")

local tests = {}

local define = registry.family("Tests")
registry.onnx.refused.Refused = { reason = "it has no fixed result" }

local function define_unary(name, inputs, action)
  define(name, "mixing", {
    inputs = inputs,
    attributes = { body = registry.optional("graph") },
    lower = action,
  })
end

define_unary("Nested", "A", function(_, call)
  return call.subgraph(call.body, {})[1]
end)
define_unary("NeedsBool", "B", function() end)
define_unary("NeedsMatrix", "A", function(_, _, x)
  common.check_rank(x, "input", 2, 3)
end)
define_unary("NeedsComplex", "A", function()
  common.dtype(14)
end)
define_unary("Buggy", "A", function(_, call)
  return call.undeclared
end)

local function node(op, input, output, body)
  local attributes = { body = body and { type = "graph", value = body } }
  return {
    name = output,
    op = op,
    domain = "",
    opset = 17,
    inputs = { input },
    outputs = { output },
    attributes = attributes,
  }
end

local function graph_of(nodes, inputs)
  return { nodes = nodes, inputs = inputs or {}, constants = {}, outputs = { { name = nodes[#nodes].name } } }
end

local function problems_of(...)
  local source = graph_of({ ... }, { { name = "x", dtype = "float32", shape = { 4 } } })
  return blockers.grouped(annotate.graph(source, {}).problems)
end

function tests.test_a_refused_operator_gives_its_reason()
  luaunit.assertEquals(problems_of(node("Refused", "x", "y")), {
    "operator Refused is not supported (node 'y'): it has no fixed result\n  export the model without it",
  })
end

function tests.test_types_and_ranks()
  luaunit.assertEquals(
    problems_of(node("NeedsBool", "x", "a"), node("NeedsMatrix", "x", "b"), node("NeedsComplex", "x", "c")),
    {
      "node 'a' (NeedsBool): input 0 is float32 but must be bool; add a Cast to the model",
      "node 'b' (NeedsMatrix): its input has shape [4] but must have rank 2 to 3; correct the model",
      "node 'c' (NeedsComplex): the type complex64 is not supported; "
        .. "ingot has bool, integer and float tensors",
    }
  )
end

function tests.test_a_problem_in_a_subgraph_names_both_nodes()
  local problems = problems_of(node("Nested", "x", "outer", graph_of({ node("Refused", "x", "inner") })))
  luaunit.assertStrContains(problems[1], "operator Refused is not supported (node 'inner')")
  luaunit.assertEquals(
    problems[2],
    "node 'outer' (Nested): node 'inner' (Refused): the operator is not supported"
  )
end

function tests.test_a_subgraph_that_reads_a_failed_value()
  local body = graph_of({ node("Relu", "failed", "inner") })
  luaunit.assertEquals(
    problems_of(node("NeedsBool", "x", "failed"), node("Nested", "x", "outer", body))[2],
    "node 'outer' (Nested): node 'inner' (Relu): it needs 'failed', which has a problem above"
  )
end

function tests.test_a_bug_is_not_blamed_on_the_model()
  local _, failure = pcall(problems_of, node("Buggy", "x", "y"))
  luaunit.assertFalse(errors.is(failure))
  luaunit.assertStrContains(failure, "at node 'y' (Buggy): ")
  luaunit.assertStrContains(failure, "an operator reads only the attributes that it declares")
end

return tests
