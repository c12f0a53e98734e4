-- The module "host": buffers, hashes and embedded files.

local host = require("host")
local luaunit = require("luaunit")

local ABC_SHA256 = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"

local tests = {}

function tests.test_a_new_buffer_is_zeroed()
  luaunit.assertEquals(host.buffer(3):bytes(), "\0\0\0")
  luaunit.assertEquals(host.buffer(0):size(), 0)
end

function tests.test_a_string_of_digits_is_contents_and_not_a_size()
  luaunit.assertEquals(host.buffer("12"):bytes(), "12")
end

function tests.test_ranges_are_checked()
  local buffer = host.buffer("abcdef")
  luaunit.assertEquals(buffer:bytes(2, 3), "cde")
  luaunit.assertEquals(buffer:bytes(6, 0), "")
  for _, range in ipairs({ { -1, 1 }, { 7, 0 }, { 4, 3 }, { 1, -1 }, { 1, math.maxinteger } }) do
    luaunit.assertErrorMsgContains("outside the buffer", buffer.bytes, buffer, range[1], range[2])
  end
  luaunit.assertErrorMsgContains("out of range", host.buffer, -1)
end

function tests.test_a_slice_keeps_its_owner_alive()
  local owners = setmetatable({ host.buffer("abcdef") }, { __mode = "v" })
  local slice = owners[1]:slice(1, 4):slice(1)
  collectgarbage()
  luaunit.assertNotNil(owners[1])
  luaunit.assertEquals(slice:bytes(), "cde")
end

function tests.test_the_collector_counts_a_buffers_bytes()
  collectgarbage()
  local before = collectgarbage("count")
  local buffer = host.buffer(1 << 22)
  luaunit.assertTrue((collectgarbage("count") - before) * 1024 > buffer:size() * 0.9)
end

function tests.test_sha256_whole_and_in_parts()
  luaunit.assertEquals(host.sha256("abc"), ABC_SHA256)
  local hasher = host.hasher()
  hasher:update("a")
  luaunit.assertEquals(hasher:hex(), host.sha256(host.buffer("a")))
  hasher:update(host.buffer("bc"))
  luaunit.assertEquals(hasher:hex(), ABC_SHA256)
end

function tests.test_embedded_files()
  luaunit.assertStrContains(host.embedded(".clang-format"), "BasedOnStyle")
  luaunit.assertNil(host.embedded("README.md"))
  local paths = host.embedded_paths()
  luaunit.assertTableContains(paths, "runtime/model.h")
  for i = 2, #paths do
    luaunit.assertTrue(paths[i - 1] < paths[i])
  end
end

return tests
