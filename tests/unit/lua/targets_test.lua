-- What `--target native` means on each kind of machine.

local host = require("host")
local list = require("base.list")
local luaunit = require("luaunit")
local targets = require("targets")

---@param machine string
---@param features string[]
---@return string
local function native_on(machine, features)
  local real_machine, real_cpu_has = host.machine, host.cpu_has
  rawset(host, "machine", machine)
  rawset(host, "cpu_has", function(feature)
    return list.index_of(features, feature) ~= nil
  end)
  local name = targets.native()
  rawset(host, "machine", real_machine)
  rawset(host, "cpu_has", real_cpu_has)
  return name
end

local tests = {}

function tests.test_native_is_the_best_that_the_machine_runs()
  luaunit.assertEquals(native_on("aarch64", {}), "neon")
  luaunit.assertEquals(native_on("aarch64", { "dotprod" }), "neon_dot")
  luaunit.assertEquals(native_on("armv7l", {}), "generic")
  luaunit.assertEquals(native_on("x86_64", {}), "sse2")
  luaunit.assertEquals(native_on("x86_64", { "fma" }), "sse2")
  luaunit.assertEquals(native_on("x86_64", { "avx2", "fma", "f16c", "avx512f" }), "avx2")
  local wide = { "avx2", "fma", "f16c", "avx512f", "avx512bw", "avx512dq", "avx512vl" }
  luaunit.assertEquals(native_on("x86_64", wide), "avx512")
  luaunit.assertEquals(native_on("x86_64", list.join(wide, { "avx512vnni" })), "avx512_vnni")
end

return tests
