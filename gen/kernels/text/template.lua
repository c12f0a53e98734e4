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

---Each line of the template stays one line of Lua, so that errors name the template's own lines.
---@param text string
---@param name string
---@return fun(values: table<string, any>): string
function template.compile(text, name)
  local lines = {}
  for line in text:gmatch("([^\n]*)\n") do
    local statement = line:match("^%s*%%(.*)")
    if not statement then
      local parts, from = {}, 1
      for start, code, after in line:gmatch("()%$(%b{})()") do
        parts[#parts + 1] = ("%q .. _text(%s)"):format(line:sub(from, start - 1), code:sub(2, -2))
        from = after
      end
      parts[#parts + 1] = ("%q"):format(line:sub(from))
      statement = ("_lines[#_lines + 1] = %s;"):format(table.concat(parts, " .. "))
    end
    lines[#lines + 1] = statement
  end
  local chunk =
    assert(load("local _ENV, _lines, _text = ...;" .. table.concat(lines, "\n"), "=" .. name, "t"))
  return function(values)
    local output = {}
    chunk(setmetatable(graph.changed(values, {}), environment), output, as_text)
    return table.concat(output, "\n") .. "\n"
  end
end

---@type table<string, fun(values: table<string, any>): string>
local compiled = {}

---@param name string such as "kernels/map.c"
---@param values table<string, any>
---@return string
function template.expand(name, values)
  local path = "templates/" .. name .. ".in"
  compiled[name] = compiled[name] or template.compile(assert(host.embedded(path), path), path)
  return compiled[name](values)
end

return template
