-- The ways in which files, settings and tools can depart from a manifest.

local disk = require("base.disk")
local json = require("base.json")
local list = require("base.list")
local recorded = require("tools.reproduce.recorded")

local differences = {}

---@class Difference
---@field kind "delivered file"|"input"|"setting"|"rebuilt file"|"manifest field"|"tool"
---@field name string
---@field problem string
---@field expected any
---@field actual any
---@field remedy string?

---@param kind string
---@param name string
---@param expected any
---@param actual any
---@return Difference?
function differences.of(kind, name, expected, actual)
  if not json.same(expected, actual) then
    local problem = actual == nil and "is missing" or "differs"
    return { kind = kind, name = name, problem = problem, expected = expected, actual = actual }
  end
end

---@param kind string
---@param path string
---@param sha256 string
---@return Difference?
function differences.of_file(kind, path, sha256)
  return differences.of(kind, path, sha256, disk.hash(path))
end

---What only `actual` has does not count: a later ingot may write more.
---@param kind string
---@param expected table<string, any>
---@param actual table<string, any>
---@return Difference[]
function differences.by_key(kind, expected, actual)
  return list.collect(list.sorted_keys(expected), function(key)
    return differences.of(kind, key, expected[key], actual[key])
  end)
end

---@param build RecordedBuild
---@return Difference[]
function differences.of_delivery(build)
  return list.collect(list.sorted_keys(build.manifest.files), function(path)
    return differences.of_file("delivered file", recorded.place(build, path), build.manifest.files[path])
  end)
end

return differences
