-- Index expressions: what they fold, and that their C and their ranges agree with plain arithmetic.

local S = require("ir.size")
local code = require("kernels.text.code")
local index = require("kernels.text.index")
local loops = require("kernels.text.loops")
local luaunit = require("luaunit")

local tests = {}

local function assert_text(expression, text)
  luaunit.assertEquals(tostring(expression), text)
end

function tests.test_sums_gather_their_terms()
  local x, y = index.counter("x", 10), index.counter("y", 4)
  assert_text((x + 1) * 3 + y - x * 2 - 5, "x + y - 2")
  assert_text(16 - y * 4, "16 - y * 4")
  assert_text(0 - y - 1, "-y - 1")
  assert_text((x + 1) * y, "(x + 1) * y")
  luaunit.assertEquals((x - x + index.counter("only", 1) * 7).value, 0)
  assert_text(index.at("p", x * 0), "p")
  assert_text(index.at("p", 0 - x + y), "p - x + y")
end

function tests.test_ranges_decide_what_they_can()
  local x, y = index.counter("x", 10), index.counter("y", 4)
  assert_text(index.least(index.most(index.of(1), 0), 12), "1")
  assert_text(index.least(16, 64 - y * 16), "16")
  assert_text(index.least(16, 60 - y * 16), "least(16, 60 - y * 16)")
  assert_text((y * 10 + x) // 10, "y")
  assert_text((y * 10 + x) % 10, "x")
  luaunit.assertEquals({ index.less(x, 10), index.less(x, 0) }, { true, false })
  assert_text(index.all({ true, index.less(x, 9), index.at_least(y, 1) }), "x < 9 && y >= 1")
  luaunit.assertEquals({ index.all({ true }), index.all({ index.less(x, 9), false }) }, { true, false })
  assert_text(index.choose(index.less(x, 10), index.choose(index.less(x, 9), y, 0), 7), "(x < 9 ? y : 0)")
  luaunit.assertEquals({ index.at_least(x, 0), index.at_least(x, 10) }, { true, false })
end

function tests.test_offsets_merge_axes()
  local at = index.counter("at", 30)
  assert_text(index.offset(at, { 2, 1, 3, 5 }, { 72, 9, 24, 2 }), "at / 5 * 24 + at % 5 * 2")
  assert_text(index.offset(at, { 6, 5 }, { 10, 2 }), "at * 2")
end

function tests.test_only_what_varies_and_strides_get_names()
  local plan, task = {}, index.counter("task", 12)
  local line, batch = index.let(plan, "line", task // 4), index.let(plan, "batch", task // 12)
  local offset = line * index.stride(plan, "line_size", 24) + task * index.stride(plan, "unit", 1) + batch
  assert_text(offset, "line * line_size + task")
  assert_text(index.stride(plan, "large", 1 << 28) * 8, "2147483648")
  luaunit.assertEquals({ tostring(plan.line), plan.line_size, offset.high }, { "task / 4", 24, 59 })
end

function tests.test_a_loop_of_one_turn_is_no_loop()
  local only = loops.over("row", 0, 6, 6)
  luaunit.assertEquals({ only.at.value, only.head }, { 0, false })
  local rows = loops.over("row", 0, 14, 6)
  luaunit.assertEquals(
    { rows.at.high, tostring(rows.head) },
    { 12, "for (ptrdiff_t row = 0; row < 14; row += 6)" }
  )
end

function tests.test_a_size_of_the_run_bounds_its_counters()
  local rows = S.symbol("rows", 0, 100)
  local row = loops.over("row", 0, rows).at
  luaunit.assertEquals({ index.less(row, rows), (rows - row).low }, { true, 1 })
  assert_text((index.counter("image", 4) * rows + row) // rows, "image")
  assert_text((index.counter("image", 4) * rows + row) % rows, "row")
  luaunit.assertEquals(index.least(rows, 8).size, S.least(rows, 8))
  -- It may have no turn.
  luaunit.assertNotFalse(loops.over("row", 0, rows, 100).head)
end

function tests.test_random_expressions_keep_their_value_and_range()
  math.randomseed(1)
  local size = S.symbol("size", 1, 9)
  for turn = 1, 2400 do
    local values, actual, is_fixed = { least = math.min, most = math.max }, math.random(9), turn <= 2000
    local function grow(depth)
      if depth == 0 then
        local name = "v" .. math.random(3)
        values[name] = values[name] or math.random(0, is_fixed and 5 or actual - 1)
        return index.counter(name, is_fixed and 6 or size), values[name]
      end
      local a, x = grow(depth - 1)
      local b, y = grow(math.random(0, depth - 1))
      local n = math.random(1, 7)
      local k = not is_fixed and ({ size, size * 2 + n, (size + 2) // 3, 10 - size })[math.random(6)] or n
      n = S.substitute(k, { [S.atom(size)] = actual })
      local choices = {
        { a + b, x + y },
        { k - a, n - x },
        { a * k - b, x * n - y },
        { index.least(a, b + k), math.min(x, y + n) },
        { index.most(a, b - k), math.max(x, y - n) },
        a.low >= 0 and { a // k, x // n } or { a, x },
        a.low >= 0 and { a % k, x % n } or { a, x },
        { a * b, x * y },
      }
      return table.unpack(choices[math.random(#choices)])
    end
    local expression, value = grow(3)
    -- C's division truncates, so a leading minus may as well apply last.
    local text = tostring(expression):gsub("/", "//"):gsub("^%-", "0 - "):gsub("([(,] ?)%-", "%10 - ")
    text = text:gsub("p%.(SIZE@%d+)", function(mark)
      return ("(%d)"):format(S.substitute(S.of(code.marked[mark]), { [S.atom(size)] = actual }))
    end)
    luaunit.assertEquals(load("return " .. text, text, "t", values)(), value, text)
    luaunit.assertTrue(expression.low <= value and value <= expression.high, text)
  end
end

return tests
