-- Kernels' templates: what they may say, and which of their lines are written.

local code = require("kernels.text.code")
local host = require("host")
local list = require("base.list")
local luaunit = require("luaunit")
local template = require("kernels.text.template")

local tests = {}

---@return string text without indentation
---@return Names
local function write(text, values)
  local names = {}
  values.name = "k"
  return template.compile_kernel(text, "sample")(values, names):gsub("\n +", "\n"), names
end

function tests.test_a_constant_is_declared_only_where_its_block_asks_for_it()
  local text = [[
void f(void) {
    const int base = 1;
    const int end = base + 2;
    /* Goes with it. */
    const int first = least(3, 4);
    for (;;) {
        const int left = 5; /* of end */
    }
    for (;;) {
        const int left = 6;
        use(${value}, job->end, taps.first);
    }
}
]]
  local written, names = write(text, { value = "left" })
  local loops = "for (;;) {\n}\nfor (;;) {\n%suse(%s, job->end, taps.first);\n}\n}\n"
  luaunit.assertEquals(written, "void f(void) {\n" .. loops:format("const int left = 6;\n", "left"))
  luaunit.assertEquals({ names.use, names.least }, { true })
  luaunit.assertEquals(
    write(text, { value = code.format("%s + 1", "end") }),
    "void f(void) {\nconst int base = 1;\nconst int end = base + 2;\n" .. loops:format("", "end + 1")
  )
end

function tests.test_a_function_and_its_calls_lose_what_its_body_does_not_ask_for()
  local text = [[
static int ${name}_term(int row, const float *band, int column) {
    return ${value};
}
static void ${name}_row(int row, int x) {
    use(${name}_term(row, ${band}, least(x, 2)), ${name}_term(0, ${band}, ${name}_term(1, 2, 3)));
}
]]
  luaunit.assertEquals(
    write(text, { value = "column", band = false }),
    "static int k_term(int column) {\nreturn column;\n}\n"
      .. "static void k_row(int x) {\nuse(k_term(least(x, 2)), k_term(k_term(3)));\n}\n"
  )
  luaunit.assertStrContains(
    write(text, { value = 1, band = false }),
    "k_row(void) {\nuse(k_term(), k_term());"
  )
end

function tests.test_decided_loops_and_tests_leave_no_trace()
  local text = "${loop} {\nif (${test}) {\n${loop} a();\n}\nif (${test}) b();\n}\n"
  luaunit.assertEquals(write(text, { loop = false, test = true }), "a();\nb();\n")
  luaunit.assertEquals(write(text, { loop = "LOOP", test = false }), "LOOP {\n}\n")
  luaunit.assertEquals(write(text, { loop = false, test = "t" }), "if (t) {\na();\n}\nif (t) b();\n")
end

function tests.test_lists_are_lines_or_arguments_and_names_may_be_composed()
  local statements = { code.binding("int", "a", 1), code.binding("int", "b", code.format("g(%d)", 2)) }
  local written, names = write(
    "{\n${statements}\n${type}_use(${items});\n}\n",
    { statements = statements, type = "vf", items = { "a", 3 } }
  )
  luaunit.assertEquals(written, "{\nconst int a = 1;\nvf_use(a, 3);\n}\n")
  luaunit.assertEquals({ names.vf_use, names.vf, names.g }, { true })
end

function tests.test_anything_but_repeating_choosing_and_substituting_is_refused()
  for _, line in ipairs({
    "% local x = 1",
    "${a + 1}",
    "${f(a)}",
    "${a..b}",
    "${a and b or c}",
    "% if a > 1 then",
    "% if #a then",
    "% for i = 0, n // 2 do",
    "% for _, x in ipairs(f(a)) do",
    "% while a do",
    "% end end",
  }) do
    luaunit.assertErrorMsgContains("sample:2: a kernel's template may only", write, "\n" .. line .. "\n", {})
  end
end

function tests.test_an_expression_in_a_plain_string_is_refused()
  for _, value in ipairs({ "a + 1", "f(a)", "a[i]", "a, b" }) do
    luaunit.assertErrorMsgContains("make it with code.format", write, "use(${value});\n", { value = value })
  end
end

function tests.test_every_template_of_a_kernel_is_plain()
  local paths = list.filter(host.embedded_paths(), function(path)
    return path:find("^templates/kernels/.*%.in$") ~= nil
  end)
  luaunit.assertTrue(#paths > 20)
  for _, path in ipairs(paths) do
    template.compile_kernel(assert(host.embedded(path)), path)
  end
end

return tests
