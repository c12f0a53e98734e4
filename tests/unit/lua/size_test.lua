-- Formulas in sizes, against the same arithmetic on integers for every value of their symbols.

local Builder = require("ir.builder")
local E = require("ir.expr")
local S = require("ir.size")
local constants = require("ir.constants")
local errors = require("base.errors")
local list = require("base.list")
local luaunit = require("luaunit")
local tensor = require("ir.tensor")
local view = require("ir.view")

local tests = {}

function tests.setUp()
  math.randomseed(1)
end

local function truth(holds)
  return holds and 1 or 0
end

-- Each takes the functions to use, so that one recipe gives both a formula and its plain value.
local STEPS = {
  function(_, a, b)
    return a + b
  end,
  function(_, a, b)
    return a - b
  end,
  function(_, a, b)
    return a * b
  end,
  function(_, a, _, k)
    return a // k
  end,
  function(_, a, b, k)
    return (a - a // k) * (b + -b % k)
  end,
  function(_, a, _, k)
    return (a * 2 + 1) % k
  end,
  function(f, a, b)
    return f.most(a, 0) // f.most(b, 1)
  end,
  function(f, a, b)
    return f.least(a, b)
  end,
  function(f, a, b, k)
    return f.most(a, b - k)
  end,
  function(f, a, b)
    return f.count(f.equal(a, b)) + f.count(f.at_most(a, b))
  end,
  function(f, a, b, k)
    return f.choose(f.less(a, k), a, b)
  end,
}

local PLAIN = {
  least = math.min,
  most = math.max,
  count = truth,
  equal = rawequal,
  less = function(a, b)
    return a < b
  end,
  at_most = function(a, b)
    return a <= b
  end,
  choose = function(test, a, b)
    return test and a or b
  end,
}

local function follow(recipe, functions, x, y)
  local values = { x, y, 3 }
  for _, step in ipairs(recipe) do
    values[#values + 1] = step[1](functions, values[step[2]], values[step[3]], step[4])
  end
  return values[#values]
end

function tests.test_formulas_keep_their_values_and_stay_within_their_bounds()
  for _ = 1, 600 do
    local recipe = list.map(list.range(3, math.random(3, 7)), function(count)
      return { STEPS[math.random(#STEPS)], count - math.random(0, 2), math.random(count), math.random(1, 6) }
    end)
    local x_low, y_low = math.random(-3, 4), math.random(0, 2)
    local x, y = S.symbol("x", x_low, x_low + 6), S.symbol("y", y_low, y_low + 3)
    local size = follow(recipe, S, x, y)
    for x_value = x_low, x_low + 6 do
      for y_value = y_low, y_low + 3 do
        local wanted = follow(recipe, PLAIN, x_value, y_value)
        local place = ("%s at %d, %d"):format(size, x_value, y_value)
        luaunit.assertEquals(
          S.substitute(size, { [S.atom(x)] = x_value, [S.atom(y)] = y_value }),
          wanted,
          place
        )
        luaunit.assertTrue(S.low(size) <= wanted and wanted <= S.high(size), place)
      end
    end
  end
end

function tests.test_equal_sizes_are_the_same()
  local n, m = S.symbol("n", 1, 1000), S.symbol("m", 1, 8)
  luaunit.assertIs(((n - 1) // 2 + 1 + 1) // 2, (n + 3) // 4)
  luaunit.assertIs((n * m * 384) // (m * 12), n * 32)
  luaunit.assertIs((n + 2) * (m + 1) // (m + 1), n + 2)
  luaunit.assertIs(n + (7 - n % 7) % 7, (n + 6) // 7 * 7)
  luaunit.assertIs(S.least(n, math.maxinteger), n)
  luaunit.assertIs(S.most(S.most(n, m), m), S.most(m, n))
  luaunit.assertFalse(S.equal(n * 2, 1))
  luaunit.assertEquals(tostring(m * ((n + 1) // 2) - 3), "m * ((n + 1) / 2) - 3")
end

function tests.test_bounds_are_tight()
  local n, m = S.symbol("n", 3, 1000), S.symbol("m", 3, 8)
  for size, wanted in pairs({
    [n - n // 2] = { 2, 500 },
    [n % 8] = { 0, 7 },
    [n - S.least(n, 4)] = { 0, 996 },
    [(n - 2) * (m - 2)] = { 1, 998 * 6 },
    [(n - n // 2) * (m - m // 2)] = { 4, 500 * 4 },
    [(n - 1) * (n - 1)] = { 4, 999 * 999 },
  }) do
    luaunit.assertEquals({ S.low(size), S.high(size) }, wanted, tostring(size))
  end
end

function tests.test_a_comparison_that_the_ranges_leave_open_refuses_the_node()
  local n = S.symbol("n", 1, 8)
  luaunit.assertTrue(n > 0)
  local _, failure = errors.attempt(math.max, n, 4)
  luaunit.assertStrContains(failure.message, "must be fixed at build time, but is n")
end

function tests.test_scaling_rounds_as_float32_does()
  local n, found = S.symbol("n", 0, 3000), 0
  for _, factor in ipairs({ 2, 0.5, 1.5, 0.7, 0.1, 1 / 3, 1 / 300, 2 / 3, 1.1, 0.9, 300 }) do
    factor = E.const("float32", factor).value
    local size = S.scaled(n, factor)
    found = found + truth(size)
    for value = 0, size and 3000 or -1 do
      local wanted = math.floor(E.const("float32", value * factor).value)
      luaunit.assertEquals(S.substitute(size, { [S.atom(n)] = value }), wanted)
    end
  end
  luaunit.assertTrue(found >= 9)
end

function tests.test_a_shape_that_a_model_computes_is_known()
  local b, n = Builder.new(), S.symbol("n", 1, 100)
  local shape = b:from_sizes("int64", { 3 }, { n, 12, n * 2 })
  luaunit.assertEquals(constants.values(b:settled(shape:slice(1, 1, 1))), { 12 })
  local padded = b:map(E.cast(E.ceil(E.cast(shape, "float32") / 32) * 32, "int64"))
  local total = b:reduce("mul", shape, { 1 })
  local sizes = b:sizes_in(b:concat({ padded, total }, 1))
  luaunit.assertTrue(list.equal(sizes, { (n + 31) // 32 * 32, 32, (n + 15) // 16 * 32, n * n * 24 }))
  luaunit.assertNil(list.find_by(b.nodes, "kind", "measure"))
end

function tests.test_a_size_from_the_data_is_measured_once_in_a_block()
  local b = Builder.new()
  local k = view.dense(tensor.new("input", "k", "int64", 1), { 1 })
  local bounded = b:map(E.clamp(k, 0, 10))
  b:block(function()
    b:sizes_in(bounded)
  end)
  local first, second = b:sizes_in(bounded)[1], b:sizes_in(b:copy(bounded))[1]
  luaunit.assertIs(first, second)
  luaunit.assertEquals({ S.low(first), S.high(first) }, { 0, 10 })
  luaunit.assertEquals(#list.filter_by(b.nodes, "kind", "measure"), 1)
end

function tests.test_reshapes_are_views_whatever_the_sizes()
  local b, n, m = Builder.new(), S.symbol("n", 1, 8), S.symbol("m", 1, 512)
  local x = b:allocate("float32", { n, m, 384 })
  luaunit.assertTrue(list.equal(x:try_reshape({ n * m, 12, 32 }).strides, { 384, 32, 1 }))
  luaunit.assertNil(x:permute({ 2, 1, 3 }):try_reshape({ n * m, 384 }))
  luaunit.assertTrue(x:permute({ 2, 1, 3 }):covers_tensor())
end

return tests
