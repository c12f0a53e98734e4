-- The index arithmetic of views and of fusion, against lists of element offsets.

local compose = require("optimise.fusion.compose")
local list = require("base.list")
local luaunit = require("luaunit")
local tensor = require("ir.tensor")
local view = require("ir.view")

local tests = {}

local TRIALS = 3000

function tests.setUp()
  math.randomseed(1)
end

local function offsets_of(source)
  local offsets = { source.offset }
  for axis, extent in ipairs(source.shape) do
    local longer = {}
    for _, offset in ipairs(offsets) do
      for position = 0, extent - 1 do
        longer[#longer + 1] = offset + position * source.strides[axis]
      end
    end
    offsets = longer
  end
  return offsets
end

local function shuffled(items)
  local result = {}
  for _, item in ipairs(items) do
    table.insert(result, math.random(#result + 1), item)
  end
  return result
end

local function random_shape(smallest)
  return list.map(list.range(1, math.random(4)), function()
    return math.random(smallest, 6)
  end)
end

local function random_factors(count)
  local shape = list.repeated(1, math.random(4))
  for prime = 2, count do
    while count % prime == 0 do
      local axis = math.random(#shape)
      shape[axis], count = shape[axis] * prime, count // prime
    end
  end
  return shape
end

local function dense(shape)
  return view.dense(tensor.new("temporary", "t", "float32", list.product(shape)), shape)
end

---Some of a transpose, a slice, a reversal and a broadcast.
local function distorted(source)
  local axis = math.random(#source.shape)
  if math.random(2) == 1 then
    source = source:permute(shuffled(list.range(1, #source.shape)))
  end
  if math.random(3) == 1 then
    local start, step = math.random(0, source.shape[axis] - 1), math.random(3)
    source = source:slice(axis, start, math.random((source.shape[axis] - 1 - start) // step + 1), step)
  end
  source = math.random(5) == 1 and source:reverse(axis) or source
  return math.random(5) == 1 and source:insert_axis(axis, 2) or source
end

function tests.test_a_reshape_succeeds_exactly_when_some_strides_give_the_same_elements()
  local successes = 0
  for _ = 1, TRIALS do
    local source = distorted(dense(random_shape(1)))
    local shape, offsets = random_factors(source:count()), offsets_of(source)
    -- One step along each axis leaves only one candidate.
    local strides = list.map(shape, function(extent, axis)
      return extent > 1 and offsets[1 + list.product(shape, axis + 1)] - offsets[1] or 0
    end)
    local candidate = view.new(source.tensor, shape, strides, source.offset)
    local possible, reshaped = list.equal(offsets_of(candidate), offsets), source:try_reshape(shape)
    luaunit.assertEquals(reshaped and reshaped:key(), possible and candidate:key() or nil, source:key())
    successes = successes + (possible and 1 or 0)
  end
  luaunit.assertTrue(successes > TRIALS / 4 and successes < TRIALS * 9 / 10)
end

function tests.test_reach_and_coverage()
  for _ = 1, TRIALS do
    local source = distorted(dense(random_shape(1)))
    local offsets = offsets_of(source)
    table.sort(offsets)
    luaunit.assertEquals({ source:reach() }, { offsets[1], offsets[#offsets] })
    local covers = source.offset == 0 and list.equal(offsets, list.range(0, source.tensor.size - 1))
    luaunit.assertEquals(source:covers_tensor(), covers, source:key())
  end
end

function tests.test_reading_through_a_producer_finds_its_operands_elements()
  local fused, split = 0, 0
  for _ = 1, TRIALS do
    local written = dense(random_shape(2))
    local operand = view.new(
      tensor.index,
      written.shape,
      list.map(written.shape, function()
        return math.random(-1000, 1000)
      end),
      math.random(1000)
    )
    local read = distorted(view.dense(written.tensor, random_factors(written:count())))
    local pieces = compose.pieces(read, written)
    local in_pieces = pieces and assert(read:try_reshape(list.join(table.unpack(pieces))))
    local follow = in_pieces and compose.through(in_pieces, written)
    if follow then
      local operand_offsets = offsets_of(operand)
      local expected = list.map(offsets_of(read), function(offset)
        return operand_offsets[offset + 1]
      end)
      luaunit.assertTrue(list.equal(offsets_of(follow(operand)), expected), read:key())
      fused, split = fused + 1, split + (#in_pieces.shape > #read.shape and 1 or 0)
    end
  end
  luaunit.assertTrue(fused > TRIALS / 4 and split > TRIALS / 20)
end

function tests.test_a_plain_transpose_or_slice_can_always_be_read_through()
  for _ = 1, TRIALS do
    local written = dense(random_shape(2))
    local read = distorted(written)
    luaunit.assertNotNil(compose.pieces(read, written) and compose.through(read, written), read:key())
  end
end

return tests
