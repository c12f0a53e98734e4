-- The template expander. A line that starts with % is Lua, and ${...} is replaced by its value.
-- A name that the caller did not give, or a value that cannot be shown, is a bug and never empty text.
-- A kernel's template may only repeat, choose and substitute: besides comments, it has only the
-- Lua of KERNEL_STATEMENTS. writer.lua then leaves out what the kernel does not need.
local S = require("ir.size")
local Writer = require("kernels.text.writer")
local code = require("kernels.text.code")
local host = require("host")
local list = require("base.list")

local template = {}

-- In these, @ is a field such as `tile.rows` or `sizes[2]`, or a number, and ? a condition on fields.
local KERNEL_STATEMENTS = {
  "for [%w_]+, [%w_]+ in ipairs%(@%) do",
  "for [%w_]+ = @, @ %- 1 do",
  "if ? then",
  "elseif ? then",
  "else",
  "end",
  'include%("[%w_/]+"%)',
  'include%("[%w_/]+", @%)',
}
local PARTS = { ["@"] = "[%w_][%w_.%[%]]*", ["?"] = '[%w_.%[%]" =~]+' }

local basics = { ipairs = ipairs, math = math, table = table }

---@param values table<string, any>
---@param outer table<string, any>
---@return table<string, any> the values, and behind them the outer ones
local function environment(values, outer)
  return setmetatable({}, {
    __index = function(_, key)
      local value = values[key]
      if value == nil then
        value = outer[key]
      end
      return value == nil and error(("the template has no value called %s"):format(key), 2) or value
    end,
  })
end

---Each line of the template stays one line of Lua, so that errors name the template's own lines.
---@param text string
---@param name string
---@param translate fun(line: string): string Lua for a line of text, which may use _out and _with
---@return fun(environment: table, _out: any, _with: any)
local function load_template(text, name, translate)
  local lines = {}
  for line in text:gmatch("([^\n]*)\n") do
    lines[#lines + 1] = line:match("^%s*%%(.*)") or translate(line)
  end
  return assert(load("local _ENV, _out, _with = ...;" .. table.concat(lines, "\n"), "=" .. name, "t"))
end

---@param text string
---@param name string
---@return fun(values: table<string, any>): string
function template.compile(text, name)
  local chunk = load_template(text, name, function(line)
    local parts, from = {}, 1
    for start, value, after in line:gmatch("()%$(%b{})()") do
      parts[#parts + 1] = ("%q .. _with(%s)"):format(line:sub(from, start - 1), value:sub(2, -2))
      from = after
    end
    parts[#parts + 1] = ("%q"):format(line:sub(from))
    return ("_out[#_out + 1] = %s;"):format(table.concat(parts, " .. "))
  end)
  return function(values)
    local output = {}
    chunk(environment(values, basics), output, function(value)
      return code.text(S.is_symbolic(value) and tostring(value) or value)
    end)
    return table.concat(output, "\n") .. "\n"
  end
end

---@param line string
---@return boolean whether it only repeats, chooses or substitutes
local function is_plain(line)
  local statement = line:match("^%s*%%%s*(.*)")
  if not statement then
    return not line:gsub("%${" .. PARTS["@"] .. "}", ""):find("$", 1, true) and not line:find("%${[^}]*%.%.")
  end
  return statement:find("^%-%-") ~= nil
    or not statement:find("..", 1, true)
      and list.find(KERNEL_STATEMENTS, function(pattern)
        return statement:find("^" .. pattern:gsub("[@?]", PARTS) .. "$") ~= nil
      end) ~= nil
end

---@param text string
---@param name string
---@return fun(environment: table, writer: Writer)
local function compile_kernel(text, name)
  local lines, number = {}, 0
  for line in text:gmatch("([^\n]*)\n") do
    number = number + 1
    assert(
      is_plain(line),
      ("%s:%d: a kernel's template may only repeat, choose and substitute"):format(name, number)
    )
  end
  local chunk = load_template(text, name, function(line)
    local fields = {}
    local form = line:gsub("%${name}", Writer.NAME):gsub("%$(%b{})", function(field)
      fields[#fields + 1] = field:sub(2, -2)
      return "$" .. #fields
    end)
    lines[#lines + 1] = Writer.line(form)
    local own = form:find(Writer.NAME, 1, true) and "[0] = name, " or ""
    return ("_out:add(_with[%d], { %s%s });"):format(#lines, own, table.concat(fields, ", "))
  end)
  return function(values, writer)
    chunk(values, writer, lines)
  end
end

---@type table<string, function>
local compiled = {}

---@param name string
---@param compile fun(text: string, name: string): function
---@return function
local function embedded(name, compile)
  local path = "templates/" .. name .. ".in"
  compiled[name] = compiled[name] or compile(assert(host.embedded(path), path), path)
  return compiled[name]
end

---@param name string such as "unit/model.c"
---@param values table<string, any>
---@return string
function template.expand(name, values)
  return embedded(name, template.compile)(values)
end

---@param run fun(environment: table, writer: Writer)
---@param values table<string, any>
---@param names Names
---@return string
local function write(run, values, names)
  local writer, outer = Writer.new(names), { ipairs = ipairs }
  local own = environment(values, outer)
  function outer.include(name, record)
    embedded("kernels/" .. name .. ".c", compile_kernel)(record and environment(record, own) or own, writer)
  end
  run(own, writer)
  writer:flush()
  return table.concat(writer.texts, "\n") .. "\n"
end

---@param text string a kernel's template
---@param name string
---@return fun(values: table<string, any>, names: Names): string
function template.compile_kernel(text, name)
  local run = compile_kernel(text, name)
  return function(values, names)
    return write(run, values, names)
  end
end

---@param name string such as "maps/map"
---@param values table<string, any> a plan
---@param names Names takes those that the C asks for, among them the prelude's helpers
---@return string
function template.kernel(name, values, names)
  return write(embedded("kernels/" .. name .. ".c", compile_kernel), values, names)
end

return template
