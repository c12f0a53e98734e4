-- Derives the helpers of groups of vectors: vf4_tanh is vf_tanh on four, with each step done for all of them
-- before the next. A long function is a chain of steps that wait for each other, and a core cannot look far
-- enough ahead to find the next chain by itself.
local list = require("base.list")

local vector_groups = {}

---@param size integer
---@param form string in which # stands for a member
---@return string
local function for_members(size, form)
  return table.concat(
    list.map(list.range(0, size - 1), function(number)
      return (form:gsub("#", "v" .. number))
    end),
    ", "
  )
end

---@param head string of a function, up to its body
---@param size integer
---@return string the function that calls it for one member after another
local function member_by_member(head, size)
  local result, name, parameters = head:match("(%w+) ([%w_]+)%((.*)%)")
  local arguments = {}
  for type, parameter in parameters:gmatch("([%w_]+) (%w+)") do
    arguments[#arguments + 1] = parameter .. ((type == "vf" or type == "vm") and ".#" or "")
  end
  return ("static ALWAYS_INLINE %s%d %s(%s) {\n    return (%s%d){%s};\n}\n"):format(
    result,
    size,
    name:gsub("^v[fm]", "%0" .. size),
    parameters:gsub("%f[%w]v[fm] ", function(type)
      return type:sub(1, 2) .. size .. " "
    end),
    result,
    size,
    for_members(size, ("%s(%s)"):format(name, table.concat(arguments, ", ")))
  )
end

---@param name string
---@param definitions table<string, Definition>
---@return string? its definition, if it names the form of one of those for a group
function vector_groups.derive(name, definitions)
  local stem, digit, rest = name:match("^(v[fm])(%d)(.*)")
  if not stem then
    stem, digit, rest = name:match("^(%l+_parts)(%d)(.*)")
  end
  local single, size = stem and definitions[stem .. rest], tonumber(digit) --[[@as integer]]
  if not single then
    return nil
  elseif single.name == "vf" or single.name == "vm" then
    return ("typedef struct {\n    %s %s;\n} %s;\n"):format(stem, for_members(size, "#"), name)
  end
  local text = single.text:gsub("/%*.-%*/%s*", "")
  if not single.is_portable or text:find("%f[%w]if %(") then
    return member_by_member(text:match("^(.-)%s*{"), size)
  end
  text = text:gsub("%f[%w_]v[fm]%f[%W]", "%0" .. size):gsub("%f[%w_]%l+_parts%f[%W]", "%0" .. size)
  return text:gsub("^static inline", "static ALWAYS_INLINE") .. "\n"
end

return vector_groups
