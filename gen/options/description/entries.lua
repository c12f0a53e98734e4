-- Reads the outline of a description's entries.

local list = require("base.list")

---@class DescribedEntry
---@field name string
---@field graph JsonValue
---@field weights JsonValue?
---@field settings JsonValue?
---@field image JsonValue?

local EXAMPLE = '{"encode": "encoder.onnx", "decode": {"graph": "decoder.onnx"}}'
local LONGEST_NAME = 32

---@param members table<string, JsonValue> the root's
---@return DescribedEntry[]?
return function(members)
  local section = members.entries
  if not section then
    return nil
  elseif members.graph then
    section:fail('the description has a "graph" too; make it one of the entries')
  elseif members.image then
    members.image:fail('the description has entries; move its "image" into the one that takes images')
  end
  section:members(EXAMPLE)
  if not section[1] then
    section:fail("there are no entries; write for example %s", EXAMPLE)
  end
  return list.map(section, function(member)
    if not member.key:find("^%a[%w_]*$") or #member.key > LONGEST_NAME then
      local rule = "%q cannot be part of a name in C; use up to %d letters, digits and '_', a letter first"
      member:fail(rule, member.key, LONGEST_NAME)
    elseif member.key:find("_for_%d") then
      member:fail("%q reads as a gear of another entry in C; leave out the '_for_'", member.key)
    elseif member.kind == "string" then
      return { name = member.key, graph = member }
    end
    local own = member:members('{"graph": "decoder.onnx"}', { "graph", "weights", "settings", "image" })
    member:required(own.graph, '"graph": "decoder.onnx"')
    return list.changed(own, { name = member.key })
  end)
end
