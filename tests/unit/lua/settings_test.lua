-- The resolution of settings.

local luaunit = require("luaunit")
local model_name = require("options.model_name")
local schema = require("cli.schema")
local settings = require("options.settings")

local tests = {}

function tests.test_settings_are_read_only_all_the_way_down()
  local resolved = settings.resolve(schema, "inspect", "net.onnx", { input_shape = { "a:1,2" } })
  luaunit.assertEquals(table.concat(resolved.input_shape[1].shape, ","), "1,2")
  luaunit.assertErrorMsgContains("read-only", function()
    resolved.exact = true
  end)
  luaunit.assertErrorMsgContains("read-only", function()
    resolved.input_shape[1].shape[1] = 3
  end)
end

function tests.test_default_names_are_valid_names()
  for path, name in pairs({
    ["a/resnet-50.v1.onnx"] = "resnet_50_v1",
    ["3d.onnx"] = "model_3d",
    ["_private_.onnx"] = "private",
    ["runtime.onnx"] = "model_runtime",
    ["模型.onnx"] = "model_c98e11",
    ["猫_v2.onnx"] = "model_767af7",
    [("a"):rep(100)] = ("a"):rep(64),
  }) do
    luaunit.assertEquals(model_name.parse(model_name.from_path(path)), name)
  end
end

return tests
