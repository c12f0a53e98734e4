-- The values of knobs, as a description writes them.
local list = require("base.list")
local parsers = require("options.parsers")

local written = {}

---@param member JsonValue
---@return string text as it would be on the command line
function written.word(member)
  if member.value == nil then
    member:expect("string", '"direct", 2 or true')
  end
  return parsers.show(member.kind == "number" and math.tointeger(member.value) or member.value)
end

---@param object JsonValue?
---@return {key: string, text: string, place: string}[]
function written.assignments(object)
  if object then
    object:members('{"epilogue": false}')
  end
  return list.map(object or {}, function(member)
    return { key = member.key, text = written.word(member), place = member:key_place() }
  end)
end

return written
