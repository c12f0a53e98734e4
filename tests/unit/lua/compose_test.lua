-- Following a read through a written view, on random views with symbols, against plain integers.

local S = require("ir.size")
local compose = require("optimise.fusion.compose")
local list = require("base.list")
local luaunit = require("luaunit")
local tensor = require("ir.tensor")
local view = require("ir.view")

local tests = {}

local function shuffled(count)
  local order = {}
  for axis = 1, count do
    table.insert(order, math.random(axis), axis)
  end
  return order
end

---The product of the factors, in groups of neighbours.
local function regrouped(factors)
  local shape = { factors[1] }
  for place = 2, #factors do
    local joins = math.random(2) == 1
    shape[#shape + (joins and 0 or 1)] = factors[place] * (joins and shape[#shape] or 1)
  end
  return shape
end

---@type (fun(read: View, axis: integer, size: Size): View)[]
local CHANGES = {
  function(read)
    return read:permute(shuffled(#read.shape))
  end,
  function(read, axis)
    return read:reverse(axis)
  end,
  function(read, axis, size)
    return read:slice(axis, 1, size - 1)
  end,
  function(read, axis, size)
    return read:slice(axis, 0, (size + 1) // 2, 2)
  end,
  function(read, axis, size)
    return read:slice(axis, math.random(2) == 1 and 0 or size - 1, 1)
  end,
  function(read, axis)
    return read:insert_axis(axis, 2)
  end,
}

---@param seed integer
---@param n Size
---@param m Size
---@param most_changes integer
---@return View read
---@return View dense
---@return View operand of that shape, in another order
local function drawn(seed, n, m, most_changes)
  math.randomseed(seed)
  local factors = list.map(list.range(1, math.random(2, 4)), function()
    return ({ 2, 3, n, m, n + m })[math.random(5)]
  end)
  local owner, shape =
    tensor.new("temporary", "between", "float32", list.product(factors)), regrouped(factors)
  local read = view.dense(owner, regrouped(factors))
  for _ = 1, math.random(most_changes) do
    local axis = math.random(#read.shape)
    read = CHANGES[math.random(most_changes == 1 and 1 or #CHANGES)](read, axis, read.shape[axis])
  end
  return read, view.dense(owner, shape), view.dense(owner, shape, shuffled(#shape))
end

---@return View? the operand's elements that match the read's, in the same row-major order
local function followed(read, dense, operand)
  local pieces = read:count() ~= 0 and compose.pieces(read, dense)
  local follow = pieces and compose.through(read:try_reshape(list.join(table.unpack(pieces))), dense)
  return follow and follow(operand) or nil
end

---@return integer[] of its elements in one run, in row-major order
local function offsets(source, values)
  local found = { S.substitute(source.offset, values) }
  for axis, size in ipairs(source.shape) do
    local stride, positions = S.substitute(source.strides[axis], values), S.substitute(size, values)
    found = list.flat_map(found, function(offset)
      return list.map(list.range(0, positions - 1), function(position)
        return offset + position * stride
      end)
    end)
  end
  return found
end

function tests.test_a_followed_view_has_the_same_elements_in_every_run()
  local n, m, count = S.symbol("n", 1, 4), S.symbol("m", 1, 3), 0
  for seed = 1, 400 do
    local read, dense, operand = drawn(seed, n, m, 3)
    local result = followed(read, dense, operand)
    for _, run in ipairs(result and { { 1, 1 }, { 1, 3 }, { 2, 1 }, { 4, 2 } } or {}) do
      local values = { [S.atom(n)] = run[1], [S.atom(m)] = run[2] }
      local elements = offsets(operand, values)
      local wanted = list.map(offsets(read, values), function(offset)
        return elements[offset + 1]
      end)
      luaunit.assertEquals(offsets(result, values), wanted, "seed " .. seed)
    end
    count = count + (result and 1 or 0)
  end
  luaunit.assertTrue(count > 300)
end

function tests.test_transposes_and_reshapes_are_followed_whatever_the_ranges()
  for seed = 1, 200 do
    for _, low in ipairs({ 0, 2 }) do
      local result = followed(drawn(seed, S.symbol("n", low, 512), S.symbol("m", low, 8), 1))
      luaunit.assertEquals(result ~= nil, followed(drawn(seed, 5, 7, 1)) ~= nil, "seed " .. seed)
    end
  end
end

return tests
