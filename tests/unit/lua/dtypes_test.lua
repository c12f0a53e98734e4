-- Each dtype's record, against its prelude as the evaluator runs it.
local constants = require("ir.constants")
local dtypes = require("ir.dtypes")
local host = require("host")
local list = require("base.list")
local luaunit = require("luaunit")

local tests = {}

---@param dtype Dtype
---@param values number[]
---@return number[] as they come back from a constant of that type
local function stored(dtype, values)
  return constants.values(constants.from_values("x", dtype.name, { #values }, values))
end

function tests.test_the_evaluator_holds_each_range()
  for _, dtype in ipairs(dtypes.all) do
    luaunit.assertEquals(stored(dtype, { dtype.lowest, dtype.highest }), { dtype.lowest, dtype.highest })
  end
end

function tests.test_a_narrow_float_overflows_where_its_record_says()
  for _, dtype in ipairs(dtypes.narrow_floats) do
    local below, beyond = table.unpack(stored(dtype, { dtype.overflow * (1 - 0x1p-30), dtype.overflow }))
    luaunit.assertEquals(below, dtype.highest, dtype.name)
    luaunit.assertNotEquals(beyond - beyond, 0, dtype.name)
  end
end

function tests.test_a_narrow_float_has_the_fraction_bits_of_its_record()
  for _, dtype in ipairs(dtypes.narrow_floats) do
    local step = 0.5 ^ dtype.fraction_bits
    luaunit.assertEquals(
      stored(dtype, { 1 + step, 1 + step * 0.49, 1 + step * 0.51 }),
      { 1 + step, 1, 1 + step }
    )
  end
end

function tests.test_each_prelude_has_a_record()
  local names = {}
  for _, path in ipairs(host.embedded_paths()) do
    names[#names + 1] = path:match("^templates/dtypes/(.+)%.h$")
  end
  luaunit.assertItemsEquals(names, list.names(dtypes.narrow_floats))
end

return tests
