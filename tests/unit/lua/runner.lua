-- Runs one test file, which returns a table of functions whose names start with "test".

local luaunit = require("luaunit")

---@param arguments string[] the file, then luaunit's options
---@return integer status
return function(arguments)
  local path = assert(table.remove(arguments, 1), "usage: lua_test FILE [luaunit's options]")
  local tests = assert(dofile(path), "a test file must return its table of tests")
  local runner = luaunit.LuaUnit.new()
  local failures =
    runner:runSuiteByInstances({ { path:match("([^/]*)%.lua$"), tests } }, table.unpack(arguments))
  assert(runner.result.runCount > 0, "no test ran")
  return failures == 0 and 0 or 1
end
