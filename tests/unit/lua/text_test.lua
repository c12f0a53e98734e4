-- Errors, JSON and paths: the places where a user's text meets ingot's.

local errors = require("base.errors")
local json = require("base.json")
local luaunit = require("luaunit")
local paths = require("base.paths")

local tests = {}

function tests.test_user_errors_carry_a_status_and_gain_a_place()
  local _, failure = pcall(errors.within, "a.onnx", errors.input, "bad %d", 7)
  luaunit.assertTrue(errors.is(failure))
  luaunit.assertEquals({ failure.status, failure.message }, { 2, "a.onnx: bad 7" })
  _, failure = pcall(errors.within, "a.onnx", errors.system, "no room")
  luaunit.assertEquals({ failure.status, failure.message }, { 3, "no room" })
end

function tests.test_a_bug_keeps_one_traceback()
  local _, failure = pcall(errors.within, "outer", errors.within, "inner", error, "oops")
  luaunit.assertFalse(errors.is(failure))
  luaunit.assertEquals(select(2, failure:gsub("stack traceback", "")), 1)
end

function tests.test_quote_escapes_what_a_terminal_acts_on()
  luaunit.assertEquals(errors.quote("größe"), "'größe'")
  luaunit.assertEquals(errors.quote("\27[0m\n\0\xff"), [['\x1b[0m\x0a\x00\xff']])
  luaunit.assertEquals(errors.quote("\u{9b}\u{202e}"), [['\xc2\x9b\xe2\x80\xae']])
  luaunit.assertTrue(#errors.quote(("a"):rep(10000)) < 300)
end

function tests.test_a_format_quotes_names_and_shows_lists()
  local text = errors.format("%q is %s, %5.1f%% of %d; %s", "%d\n", { 1, 2 }, 2.25, 7, nil)
  luaunit.assertEquals(text, [['%d\x0a' is [1, 2],   2.2% of 7; nil]])
end

function tests.test_json_has_sorted_keys_exact_integers_and_empty_lists()
  local text = json.encode({ keys = {}, b = math.maxinteger, a = { false, 0.5, "\xed\xa0\x80" } })
  luaunit.assertEquals(
    text:gsub("%s", ""),
    [=[{"a":[false,0.5,"\\xed\\xa0\\x80"],"b":9223372036854775807,"keys":[]}]=]
  )
end

function tests.test_json_decoding()
  luaunit.assertEquals(json.decode('{"a": [1, "b", true]}'), { a = { 1, "b", true } })
  local exact = json.decode([[{"1\"2\u0000": [-0.5, null, 9007199254740993]}]])
  luaunit.assertEquals(exact, { ['1"2\0'] = { -0.5, nil, (1 << 53) + 1 } })
  luaunit.assertNil((json.decode([["a\user"]])))
  luaunit.assertNil((json.decode('"a\0b"')))
  luaunit.assertNil((json.decode("{")))
  luaunit.assertNil((json.decode(("["):rep(100000))))
end

function tests.test_parents()
  local parents = { a = ".", ["a/"] = ".", ["a//b/"] = "a", ["/a"] = "/", ["/"] = "/", ["../a"] = ".." }
  for path, parent in pairs(parents) do
    luaunit.assertEquals(paths.parent(path), parent)
  end
end

function tests.test_paths_that_stay_inside()
  for _, path in ipairs({ "a", "./a", "a/../b", "..a" }) do
    luaunit.assertTrue(paths.stays_inside(path))
  end
  for _, path in ipairs({ "", ".", "/a", "../a", "a/../../a/b", "a\0" }) do
    luaunit.assertFalse(paths.stays_inside(path))
  end
end

return tests
