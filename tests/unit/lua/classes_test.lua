-- An operator's class and traits, as they are checked at its definition and read by passes.

local luaunit = require("luaunit")
local registry = require("ops.registry")
local scopes = require("read.onnx.scopes")
require("ops.families")

local tests = {}

local define = registry.family("Tests", registry.INTERNAL)

function tests.test_a_class_supplies_what_the_operator_does_not_state()
  define("Stated", "product", { inputs = "F", precision = "black" })
  local operator = registry.of({ domain = registry.INTERNAL, op = "Stated" })
  luaunit.assertEquals({ operator.precision, operator.last_bits }, { "black", "blurred" })
end

function tests.test_one_name_may_stand_in_two_domains()
  define("Conv", "smooth", { inputs = "F" })
  luaunit.assertEquals(registry.find({ domain = registry.INTERNAL, op = "Conv", opset = 1 }).class, "smooth")
  luaunit.assertEquals(registry.of({ domain = "", op = "Conv" }).class, "product")
  luaunit.assertNil(registry.of({ domain = "com.example", op = "Conv" }).weights)
end

function tests.test_no_model_reaches_an_internal_operator()
  define("Private", "mixing", { inputs = "F" })
  luaunit.assertNil((registry.find({ domain = scopes.domain(registry.INTERNAL), op = "Private", opset = 1 })))
end

function tests.test_a_faulty_definition_is_an_error()
  for message, definition in pairs({
    ["needs one of the classes abrupt, "] = { "elementwise", {} },
    ["must state its coordinates"] = { "sampling", {} },
    ["must state both its weights and their fan_in"] = { "product", { weights = { 2 } } },
    ["has the unknown field comutes"] = { "smooth", { comutes = true } },
    ["has an unknown kind of precision"] = { "smooth", { precision = "grey" } },
  }) do
    luaunit.assertErrorMsgContains("Faulty " .. message, define, "Faulty", table.unpack(definition))
  end
  luaunit.assertErrorMsgContains("needs one of the classes", define, "Faulty", { inputs = "F" })
end

return tests
