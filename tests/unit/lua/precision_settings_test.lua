-- What the precision flags resolve to, and how `ingot inspect` lays out the nodes' types.

local list = require("base.list")
local luaunit = require("luaunit")
local node_types = require("cli.node_types")
local schema = require("cli.schema")
local settings = require("options.settings")

local tests = {}

local function resolve(given)
  return settings.resolve(schema, "inspect", "net.onnx", given)
end

function tests.test_the_defaults_change_nothing()
  local resolved, record = resolve({})
  luaunit.assertEquals(record.precision_mode_v2, { value = "origin", source = "default" })
  luaunit.assertEquals(resolved.precision.mode, "original")
  luaunit.assertTrue(resolved.precision.clips_weights)
  for _, field in ipairs({
    "list_edits",
    "node_dtypes",
    "kept",
    "operator_dtypes",
    "float16_inputs",
    "output_types",
  }) do
    luaunit.assertEquals(#resolved.precision[field], 0)
  end
end

function tests.test_every_older_mode()
  for older, mode in pairs({
    must_keep_origin_dtype = "origin",
    force_fp16 = "fp16",
    force_fp32 = "cube_fp16in_fp32out",
    cube_fp16in_fp32out = "cube_fp16in_fp32out",
    allow_mix_precision = "mixed_float16",
    allow_mix_precision_fp16 = "mixed_float16",
    allow_mix_precision_bf16 = "mixed_bfloat16",
    allow_fp32_to_fp16 = "allow_fp32_to_fp16",
    allow_fp32_to_bf16 = "allow_fp32_to_bf16",
  }) do
    local _, record =
      resolve({ precision = { { spelling = schema.spellings.precision_mode, text = older } } })
    luaunit.assertEquals(record.precision_mode_v2, { value = mode, source = "command line" })
  end
end

function tests.test_output_types()
  local _, record = resolve({ output_type = { "bf16" } })
  luaunit.assertEquals(record.output_type.value, { { dtype = "bfloat16" } })
  _, record = resolve({ output_type = { "scope::a:1:0:FP16; b:12:FP32;" } })
  luaunit.assertEquals(record.output_type.value, {
    { node = "scope::a:1", index = 0, dtype = "float16" },
    { node = "b", index = 12, dtype = "float32" },
  })
end

function tests.test_weight_clipping()
  for text, clips in pairs({ ["0"] = false, ["1"] = true, ["false"] = false, True = true }) do
    luaunit.assertEquals(resolve({ clip_weights = { text } }).precision.clips_weights, clips)
  end
end

local function summary(name, op, dtype, reason)
  return { name = name, op = op, dtype = dtype, reason = reason }
end

function tests.test_unchanged_nodes_take_one_line()
  local nodes = list.repeated(summary("a", "Add", "float32", "as in the model"), 2)
  nodes[3] = summary("s", "Shape", "int64", "as in the model")
  luaunit.assertEquals(node_types.rows(nodes), { { "every node is as in the model: 2 float32, 1 int64" } })
  luaunit.assertEquals(node_types.rows({}), {})
end

function tests.test_a_small_model_has_a_row_for_each_node()
  local rows = node_types.rows({ summary("c\n", "Conv", "float16", "white-list (built in)") })
  luaunit.assertEquals(rows, { { "c\\x0a", "float16   white-list (built in)" } })
end

function tests.test_a_large_model_is_grouped_by_type_and_reason()
  local nodes = { summary("p", "Pow", "float32", "black-list (built in)") }
  for i = 1, 100 do
    nodes[i + 1] = summary("n" .. i, i <= 40 and "Add" or "Relu", "float16", ("follows 'n%d'"):format(i - 1))
  end
  luaunit.assertEquals(node_types.rows(nodes), {
    { "100 nodes in float16", "follows ...: 60 Relu, 40 Add" },
    { "1 node in float32", "black-list (built in): 'p'" },
    { "--json lists every node" },
  })
end

return tests
