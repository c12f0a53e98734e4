-- The template expander and the namer.

local c = require("kernels.text.c")
local luaunit = require("luaunit")
local template = require("kernels.text.template")

local tests = {}

local function expand(text, values)
  return template.compile(text, "sample")(values or {})
end

function tests.test_statements_values_and_plain_text()
  local text = '  % for _, x in ipairs(xs) do\n"\\${x} % ${({ "a", "b" })[x]} $ {x}\n% end\n'
  luaunit.assertEquals(expand(text, { xs = { 1, 2 } }), '"\\1 % a $ {x}\n"\\2 % b $ {x}\n')
end

function tests.test_a_value_is_never_expanded_again()
  luaunit.assertEquals(expand("${x}\n", { x = "${y}\n% error()" }), "${y}\n% error()\n")
end

function tests.test_false_is_a_value_but_a_missing_name_is_an_error_at_its_line()
  local text = "first\n% if flag then\nsecond\n% end\n"
  luaunit.assertEquals(expand(text, { flag = false }), "first\n")
  luaunit.assertErrorMsgEquals("sample:2: the template has no value called flag", expand, text)
  luaunit.assertErrorMsgEquals("sample:1: the template has no value called os", expand, "${os.time()}\n")
end

function tests.test_only_strings_and_integers_become_text()
  for _, code in ipairs({ "2.0", "true", "false", "{}", "nil", "math.missing", "ipairs" }) do
    luaunit.assertErrorMsgContains(
      "sample:2: a template cannot show the value",
      expand,
      "\n${" .. code .. "}\n"
    )
  end
end

function tests.test_bad_lua_and_missing_templates_are_named()
  luaunit.assertErrorMsgContains("sample:2:", expand, "text\n% if then\n")
  luaunit.assertErrorMsgContains("sample:1:", expand, "${1 +}\n")
  luaunit.assertErrorMsgContains("templates/absent.c.in", template.expand, "absent.c", {})
end

function tests.test_names_are_identifiers_that_never_collide()
  math.randomseed(1)
  local pieces = { "a", "b", "_", ".", "/", "2", "\xff", "\0", ("x"):rep(55) }
  local namer, seen = c.namer(), {}
  for _ = 1, 20000 do
    local text = ""
    for _ = 1, math.random(0, 4) do
      text = text .. pieces[math.random(#pieces)]
    end
    local name = namer:fresh("in_", text)
    luaunit.assertStrMatches(name, "%a[%w_]*")
    luaunit.assertTrue(not seen[name] and #name < 80, name)
    seen[name] = true
  end
end

function tests.test_long_names_lose_repeated_scopes_first_and_then_whole_words()
  local namer, scopes = c.namer(), "/backbone/layer3/layer3.0/0/downsample/downsample.0/"
  luaunit.assertEquals(
    namer:fresh("at_", scopes .. "Conv_output_0"),
    "at_backbone_layer3_0_0_downsample_0_Conv_output_0"
  )
  luaunit.assertStrMatches(
    namer:fresh("at_", scopes .. "BatchNormalization_output_0"),
    "at_layer3_0_0_downsample_0_BatchNormalization_output_0_%x%x%x%x%x%x"
  )
end

function tests.test_names_avoid_the_reserved_prefix()
  local namer = c.namer("in_a_")
  luaunit.assertEquals(
    { namer:fresh("in_", "a.OK"), namer:fresh("in_", "b.OK") },
    { "own_in_a_OK", "in_b_OK" }
  )
end

function tests.test_names_resemble_their_text_and_ignore_unrelated_ones()
  local function names_after(unrelated)
    local namer = c.namer()
    for _, text in ipairs(unrelated) do
      namer:fresh("at_", text)
    end
    return {
      namer:fresh("at_", "/layer.1/Conv"),
      namer:fresh("at_", "/layer.1/Conv"),
      namer:fresh("at_", "layer_1_Conv"),
    }
  end
  local names = names_after({})
  luaunit.assertEquals({ names[1], names[2] }, { "at_layer_1_Conv", "at_layer_1_Conv_2" })
  luaunit.assertStrMatches(names[3], "at_layer_1_Conv_%x%x%x%x%x%x")
  luaunit.assertEquals(names_after({ "relu", "relu", "", "/layer.2/Conv" }), names)
end

return tests
