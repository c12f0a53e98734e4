-- The readers of mixlists, per-node rules and operator information.

local errors = require("base.errors")
local dtypes = require("ir.dtypes")
local list = require("base.list")
local luaunit = require("luaunit")
local mixlist = require("options.aliases.mixlist")
local node_rules = require("options.aliases.node_rules")
local op_info = require("options.aliases.op_info")
local user_file = require("base.text.user_file")

local tests = {}

local function parse_customized(file)
  return node_rules.parse_customized(file, list.names(dtypes.all))
end

local function parsed(parse, text)
  return parse(user_file.new("some/folder/f", text))
end

---Also as Windows and old Macs save it.
local function assert_reads(parse, text, expected)
  local windows = "\u{feff}" .. text:gsub("\n", "\r\n") .. "\r\n\r\n"
  for _, saved in ipairs({ text, text .. "\n", windows, (text:gsub("\n", "\r")) }) do
    luaunit.assertEquals(parsed(parse, saved), expected)
  end
end

local function assert_refuses(parse, cases)
  for _, case in ipairs(cases) do
    local is_read, failure = pcall(parsed, parse, case[1])
    luaunit.assertTrue(not is_read and errors.is(failure), case[1] .. " gave " .. tostring(failure))
    luaunit.assertStrContains(failure.message, "some/folder/f:" .. case[2])
  end
end

local function edit(text, line, list_name, action)
  return { text = text, place = "f:" .. line, list = list_name, action = action }
end

function tests.test_a_mixlist_with_comments_and_any_case()
  local text = [[
{ // "quoted", 注释
  "Black-List": { /* two
    lines */ "TO-REMOVE": ["Pow"],
    "to-add": [ // /* opens nothing
      "a//b", "q\"/*",

      " Matmul " ] },
  "white-list": {}, "gray-list": {"to-add": ["Add"], "to-remove": []}
} // the end]]
  assert_reads(mixlist.parse, text, {
    edit("Pow", 3, "black", "remove"),
    edit("a//b", 5, "black", "add"),
    edit('q"/*', 5, "black", "add"),
    edit("Matmul", 7, "black", "add"),
    edit("Add", 8, "gray", "add"),
  })
end

function tests.test_repeated_keys_of_a_mixlist_all_count()
  local text = '{"black-list": {"to-add": ["A"],\n"to-add": ["B"]},\n"black-list": {"to-add": ["C"]}}'
  local expected =
    { edit("A", 1, "black", "add"), edit("B", 2, "black", "add"), edit("C", 3, "black", "add") }
  assert_reads(mixlist.parse, text, expected)
end

function tests.test_malformed_json_gets_its_line_and_column()
  assert_refuses(mixlist.parse, {
    { "", "1:1: the file is empty" },
    { "// nothing\n", "1:1: the file is empty" },
    { '{"a": {\n"b": []}\n\n', "2:9: the file ends early" },
    { '{"a": [\n"b",\n]}', "2:4: JSON allows no comma after the last item" },
    { '{"a": [],\n}', "1:9: JSON allows no comma after the last item" },
    { '{"a": [],}', "1:9: JSON allows no comma after the last item" },
    { '{"a": {}\n  "b": {}}', "2:3: a comma or a colon is missing before '\"b\"'" },
    { '{"a" {}}', "1:6: a comma or a colon is missing" },
    { '/* é */ {"a": [Add]}', "1:16: 'Add' is not JSON; put names in double quotes" },
    { "{black-list: {}}", "1:2: 'black-list' is not JSON; put names in double quotes" },
    { "{'a': {}}", "1:2: ''' is not JSON; put names in double quotes" },
    { "{“a”: {}}", "1:2: '“a”' is not JSON; use plain ASCII" },
    { '{"a": ["b"，"c"]}', "1:11: '，' is not JSON; use plain ASCII" },
    { '{"a": ["b],\n"c": []}', "1:8: this quote is not closed" },
    { "{\n /* a", "2:2: this comment never ends" },
    { "{\n# a\n}", "2:1: '#' starts no comment" },
    { "```json\n{}\n```", "1:1: this is a Markdown fence" },
    { "{}\n}", "2:1: '}' comes after the end" },
    { '{"a": ["b"}}', "1:11: '}' is not valid JSON here" },
    { ("["):rep(100000), "1:1001: the brackets are nested deeper than the limit" },
  })
end

function tests.test_bad_mixlists()
  assert_refuses(mixlist.parse, {
    { '{\n"blacklist": {}}', "2: 'blacklist' is not a key here (did you mean 'black-list'?); use one of" },
    { '{"grey-list": {}}', "1: 'grey-list' is not a key here (did you mean 'gray-list'?)" },
    { '{"black-list": {\n\n"to_add": []}}', "3: 'to_add' is not a key here (did you mean 'to-add'?)" },
    { '["Add"]', "1: this is a list in [ ], not an object" },
    { "null", "1: this is null, not an object" },
    { '{\n"black-list": ["Add"]}', "2: the value of 'black-list' is a list in [ ], not an object" },
    { '{"black-list": {"to-add": "Add"}}', "1: the value of 'to-add' is text in quotes, not a list" },
    { '{"black-list": {"to-add": ["A",\n3]}}', "2: this is a number, not text" },
    { '{"black-list": {"to-add": [\n\nnull, "A"]}}', "3: this is null, not text" },
    { '{"black-list": {"to-add": [" "]}}', "1: an operator's name is empty" },
    { '{"black-list": {"to-add": ["Add,Mul"]}}', "1: several names share one pair of quotes" },
  })
end

function tests.test_utf16_is_named()
  for _, mark in ipairs({ "", "\xff\xfe" }) do
    assert_refuses(
      node_rules.parse_kept,
      { { mark .. "a\0\n\0", "1: the file has zero bytes, so it is UTF-16" } }
    )
  end
end

local function rule(text, line, is_type, inputs, outputs)
  return { text = text, place = "f:" .. line, is_type = is_type, inputs = inputs, outputs = outputs }
end

function tests.test_customized_rules()
  local text = [[
# by name
stage1/unit/Relu::InputDtype:float16,int8,OutputDtype:float16,int8

  OpType::Gemm:InputDtype:half,,DT_FLOATOutputDtype:BF16  # no comma
a::b:0::outputdtype:Float
n#1:InputDtype: hif8 , double ,
optype:Add::OutputDtype:fp16 InputDtype:,fp32]]
  assert_reads(parse_customized, text, {
    rule("stage1/unit/Relu", 2, false, { "float16", "int8" }, { "float16", "int8" }),
    rule("Gemm", 4, true, { "float16", false, "float32" }, { "bfloat16" }),
    rule("a::b:0", 5, false, nil, { "float32" }),
    rule("n#1", 6, false, { "hifloat8", "float64" }),
    rule("Add", 7, true, { false, "float32" }, { "float16" }),
  })
end

function tests.test_bad_customized_rules()
  assert_refuses(parse_customized, {
    { "\n\nconv1", "3: 'conv1' has no InputDtype: or OutputDtype:" },
    { "::InputDtype:float", "1: the rule names no node" },
    { "InputDtype:float", "1: the rule names no node" },
    { "OpType::InputDtype:float", "1: the rule names no operator" },
    { "OpType:::InputDtype:float", "1: the rule names no operator" },
    { "a InputDtype:float", "1: 'a' is not a name and '::' before InputDtype" },
    {
      "a::InputDtype:flaot16",
      "1: 'flaot16' is not a type (did you mean 'float16'?); use one of float32,",
    },
    { "a::InputDtype:from_onnx", "1: 'from_onnx' is not a type" },
    { "a::InputDtype:float,OutDtype:float", "1: 'OutDtype:float' is neither a type nor" },
    { "a::InputDtype:float,InputDtype:half", "1: InputDtype is given twice" },
    { "a::InputDtype:,OutputDtype:", "1: the rule gives no type" },
  })
end

function tests.test_kept_nodes()
  assert_reads(node_rules.parse_kept, "# nodes\n/layer.0/Mul_2\n\n\tmy node:0 # why\nOpType::Softmax ", {
    rule("/layer.0/Mul_2", 2, false),
    rule("my node:0", 4, false),
    rule("Softmax", 5, true),
  })
  assert_refuses(node_rules.parse_kept, {
    { "a\nOpType::", "2: the rule names no operator" },
    { "a::InputDtype:float", "1: this line gives types" },
  })
end

function tests.test_op_info()
  local text = [[
{"Conv2D": {"attr": {"list": "strides,pads"}, "precision_reduce": {"flag": "true"},
  "input0": {"dtype": "float16, float,int4", "format": "NC1HWC0", "name": "x"}, "input1": {"dtype": 1},
  "output0": {"dtype": "DT_FLOAT,float,int32"}, "scalar": {"dtype": "double"}},
 "Pow": {"precision_reduce": {"flag": false}, "input0": {"dtype": ""}}, // no vector form
 "Add": {"precision_reduce": {}},
 "Relu": {"input0": {"name": "x"}, "op": null}}]]
  assert_reads(op_info.parse, text, {
    {
      text = "Conv2D",
      place = "f:1",
      list = "white",
      inputs = { "float16", "float32", "int4" },
      outputs = { "float32", "float32", "int32" },
      scalar = { "float64" },
    },
    { text = "Pow", place = "f:4", list = "black", inputs = {} },
    { text = "Add", place = "f:5", list = "gray" },
    { text = "Relu", place = "f:6" },
  })
end

function tests.test_bad_op_info()
  assert_refuses(op_info.parse, {
    { '{"A": {},\n"A": {}}', "2: 'A' is also on line 1" },
    { '{"A": {"input0": {},\n"Input0": {}}}', "2: 'Input0' is also on line 1" },
    { '{"A": "float16"}', "1: the value of 'A' is text in quotes, not an object" },
    { '{"A": {"scalar": "float"}}', "1: the value of 'scalar' is text in quotes, not an object" },
    { '{"A": {"input0": {"dtype": ["float"]}}}', "1: the value of 'dtype' is a list in [ ], not text" },
    { '{"A": {"input0": {"dtype": "float,,half"}}}', "1: 'float,,half' has an empty place" },
    { '{"A": {"precision_reduce": {"flag": "yes"}}}', "1: the flag is neither true nor false" },
    {
      '{"A": {"precision_reduce": {"flags": "true"}}}',
      "1: 'flags' is not a key here (did you mean 'flag'?)",
    },
    {
      '{"A": {"input0": {"dtype": "float,half"},\n"output0": {"dtype": "float,half,int8"}}}',
      "2: 'A' has 2 types for input0 and 3 for output0",
    },
    { '{"A": {"input0": {"dtype": "float;half"}}}', "1: 'float;half' cannot be a type" },
    { '{"A": {"scalar": {"dtypes": "float"}}}', '1: the scalar tier has no "dtype"' },
    { '{"black-list": {"to-add": ["Add"]}}', "1: this looks like a mixlist" },
  })
end

local function names_of(entries)
  return list.map(entries, function(entry)
    return entry.text
  end)
end

-- What each kind of published file says, found by simpler means that suffice for those files.
local PUBLISHED = {
  mixlist = function(path, text)
    local expected, list_name, action = {}, nil, nil
    for word in text:gmatch('"(.-)"') do
      list_name, action = word:match("^(%a+)%-list$") or list_name, word:match("^to%-(%a+)$") or action
      expected[#expected + 1] = not word:find("-", 1, true) and { word, list_name, action } or nil
    end
    return expected,
      list.map(user_file.read(path, mixlist.parse).entries, function(entry)
        return { entry.text, entry.list, entry.action }
      end)
  end,
  keepdtype = function(path, text)
    local expected = {}
    for word in text:gmatch("%S+") do
      expected[#expected + 1] = word
    end
    return expected, names_of(user_file.read(path, node_rules.parse_kept).entries)
  end,
  customize = function(path, text)
    local lines = list.map(user_file.read(path, parse_customized).entries, function(entry)
      local form = entry.is_type and "OpType::%s:InputDtype:%s,OutputDtype:%s"
        or "%s::InputDtype:%s,OutputDtype:%s"
      return form:format(entry.text, table.concat(entry.inputs, ","), table.concat(entry.outputs, ","))
    end)
    return text:match("^(.-)%s*$"), table.concat(lines, "\n")
  end,
}

function tests.test_published_files()
  local folder = debug.getinfo(1, "S").source:match("^@(.-)[^/]*$") .. "../../../../shared/data/ascend/"
  local index <close> = io.open(folder .. "SOURCES.tsv")
  luaunit.skipIf(not index, "../shared/data/ascend is missing")
  local count = 0
  for name, kind in index:read("a"):gmatch("\n((%a+)_%S+)") do
    local file <close> = assert(io.open(folder .. name))
    local expected, actual = PUBLISHED[kind](folder .. name, file:read("a"))
    luaunit.assertEquals(actual, expected, name)
    count = count + 1
  end
  luaunit.assertTrue(count > 0)
end

return tests
