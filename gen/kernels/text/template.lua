-- The template expander. A line that starts with % is Lua, and ${...} is replaced by its value.
-- A name that the caller did not give, or a value that is no string or integer, is a bug and never empty
-- text.
local graph = require("ir.graph")
local host = require("host")

local template = {}

local basics = { ipairs = ipairs, math = math, table = table }

---For loops that a template opens only in some cases.
---@param count integer
---@return string
function basics.close_blocks(count)
  return ("}"):rep(count)
end

local environment = {
  __index = function(_, key)
    return basics[key] or error(("the template has no value called %s"):format(key), 2)
  end,
}

---@param value any
---@return string|integer
local function as_text(value)
  if type(value) ~= "string" and math.type(value) ~= "integer" then
    error(("a template cannot show the value %s"):format(value), 2)
  end
  return value
end

---@type table<string, string[]>
local words_of = {}

---@param fixed string C that the project wrote, as opposed to C that it generated
---@return string[] its identifiers, outside comments
function template.words(fixed)
  if not words_of[fixed] then
    words_of[fixed] = {}
    for word in fixed:gsub("/%*.-%*/", " "):gmatch("[%a_][%w_]*") do
      table.insert(words_of[fixed], word)
    end
  end
  return words_of[fixed]
end

---Each line of the template stays one line of Lua, so that errors name the template's own lines.
---@param text string
---@param name string
---@return fun(values: table<string, any>, words: table<string, true>?): string
function template.compile(text, name)
  local lines, fixed = {}, {}
  for line in text:gmatch("([^\n]*)\n") do
    local statement = line:match("^%s*%%(.*)")
    if not statement then
      local parts, from = {}, 1
      for start, code, after in line:gmatch("()%$(%b{})()") do
        parts[#parts + 1] = ("%q .. _text(%s)"):format(line:sub(from, start - 1), code:sub(2, -2))
        from = after
      end
      parts[#parts + 1] = ("%q"):format(line:sub(from))
      fixed[#fixed + 1] = template.words((line:gsub("%$%b{}", " ")))
      statement = ("_lines[#_lines + 1], _used[%d] = %s, true;"):format(#fixed, table.concat(parts, " .. "))
    end
    lines[#lines + 1] = statement
  end
  local chunk =
    assert(load("local _ENV, _lines, _used, _text = ...;" .. table.concat(lines, "\n"), "=" .. name, "t"))
  return function(values, words)
    local output, used = {}, {}
    chunk(setmetatable(graph.changed(values, {}), environment), output, used, as_text)
    for index in pairs(words and used or {}) do
      for _, word in ipairs(fixed[index]) do
        words[word] = true
      end
    end
    return table.concat(output, "\n") .. "\n"
  end
end

---@type table<string, fun(values: table<string, any>, words: table<string, true>?): string>
local compiled = {}

---@param name string such as "kernels/map.c"
---@param values table<string, any>
---@param words table<string, true>? takes the identifiers in the template's own lines that were written
---@return string
function template.expand(name, values, words)
  local path = "templates/" .. name .. ".in"
  compiled[name] = compiled[name] or template.compile(assert(host.embedded(path), path), path)
  return compiled[name](values, words)
end

return template
