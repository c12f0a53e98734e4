-- The helper functions of a C file. Of all the definitions that it is given, it writes the ones that are
-- used.
local list = require("base.list")

---@class Definition
---@field name string
---@field text string with the comment above it

---@class Library
---@field definitions table<string, Definition>
local Library = {}
Library.__index = Library

---@return Library
function Library.new()
  return setmetatable({ definitions = {} }, Library)
end

---@param code string
---@return string
local function without_comments(code)
  return (code:gsub("/%*.-%*/", ""))
end

---@param text string
---@return Definition[]
local function parse(text)
  local definitions, pending = {}, ""
  for line in text:gmatch("([^\n]*)\n") do
    pending = (line == "" and not without_comments(pending):find("%S")) and "" or pending .. line .. "\n"
    local code = line:find("^%S") and without_comments(pending) or ""
    local last = code:match("^%s*%a.*(%S)")
    if (last == ";" or last == "}") and not code:gsub("%b{}", ""):find("{", 1, true) then
      local name = code:find("^%s*typedef") and code:match("([%w_]+);%s*$") or code:match("%f[%w_]([%w_]+)%(")
      definitions[#definitions + 1] = { name = name, text = pending }
      pending = ""
    end
  end
  return definitions
end

---@type table<string, Definition[]>
local parsed = {}

---Adds C text made of typedefs and functions, whose first and last lines start in the first column. The first
---definition of a name stands, so a target can replace a portable one.
---@param text string
function Library:add(text)
  parsed[text] = parsed[text] or parse(text)
  for _, definition in ipairs(parsed[text]) do
    self.definitions[definition.name] = self.definitions[definition.name] or definition
  end
end

---@param code string
---@return Definition[] those that the code needs, each after those that it needs
function Library:needed_by(code)
  local needed, seen = {}, {}
  local function scan(text)
    for name in without_comments(text):gmatch("[%a_][%w_]*") do
      local definition = self.definitions[name]
      if definition and not seen[name] then
        seen[name] = true
        scan(definition.text)
        needed[#needed + 1] = definition
      end
    end
  end
  scan(code)
  return needed
end

-- Their results are defined to the bit, so they are inside the promise of the same bits everywhere.
local exact_functions = {}
for name in ("fma sqrt fabs floor ceil rint fmod inf nan prefetch memcpy"):gmatch("%S+") do
  exact_functions[name], exact_functions[name .. "f"] = true, true
end

---@param code string
---@return string[] the functions of libm that the code reaches and whose last bit may differ between systems
function Library:inexact_calls(code)
  local texts, calls = { code }, {}
  for _, definition in ipairs(self:needed_by(code)) do
    texts[#texts + 1] = definition.text
  end
  for name in table.concat(texts):gmatch("__builtin_([%w_]+)") do
    calls[name] = not exact_functions[name] or nil
  end
  return list.sorted_keys(calls)
end

return Library
