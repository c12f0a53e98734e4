-- Takes the lines of a kernel's template, and writes those that the kernel needs. It reads only the
-- template's own text, in which:
--   const T x = ...;          is written, with a comment above it, if the rest of its block asks for x
--   enum { x = ... };         likewise
--   static T ${name}_f(...) { has the parameters that its body asks for, and its calls have those arguments
--   ${loop} ...               where the loop's head is false, is what follows it, without braces
--   if (${test}) ...          where the test is true or false, is what follows it or nothing; it has no else
--   ${list}                   alone on its line, is a line for each item
local code = require("kernels.text.code")
local list = require("base.list")

---@class TemplateLine
---@field form string
---@field indent string
---@field opens boolean? a block
---@field closes boolean?
---@field binds string? the form of the name
---@field parameters { name: string, entry: string }[]? of a local function, each with its entry in `unasked`
---@field calls boolean?
---@field is_comment boolean?
---@field is_test boolean?
---@field rest TemplateLine? what is left where the first value, a loop's head or a test, is true or false

---@alias WrittenLine { line: TemplateLine, values: Piece[], indent: string }

---@class Writer
---@field pending WrittenLine[] of the outermost block at hand
---@field blocks ("braced"|"bare"|"dead")[] those that are open
---@field bare integer how many of those have no braces
---@field unasked string the parameters that local functions lack, each as " $0_finish:2 "
---@field texts string[]
---@field names Names
local Writer = {}
Writer.__index = Writer

---The place of ${name} in every form.
Writer.NAME = "$0"

local CALL, VALUE, NONE = "(%$0_[%w_]+)(%b())", { form = "$1" }, {}

---@param brackets string such as "(a, f(b, c))"
---@return string[]
local function items_of(brackets)
  local items, depth, from = {}, 0, 2
  for at, sign in brackets:gmatch("()([(){},])") do
    depth = depth + (sign:find("[({]") and 1 or sign == "," and 0 or -1)
    if depth == (sign == "," and 1 or 0) then
      items[#items + 1], from = brackets:sub(from, at - 1):match("^%s*(.*)"), at + 1
    end
  end
  return items
end

---@param callee string?
---@param brackets string?
---@return { name: string, entry: string }[]?
local function parameters_of(callee, brackets)
  return brackets
    and list.map(items_of(brackets), function(parameter, place)
      return { name = parameter:match("([%a_][%w_]*)[^ *]*$"), entry = ("%s:%d "):format(callee, place) }
    end)
end

---@param form string a line of a template, with places for its values
---@return TemplateLine
function Writer.line(form)
  local text = code.without_comments(form):match("^%s*(.-)%s*$")
  local test = text:match("^if %(%$1%) (.*)")
  local rest = test or text:match("^%$1 (.*)") or text == "$1" and "" or nil
  return {
    form = form:match("^%s*(.*)"),
    indent = form:match("^%s*"),
    opens = text:find("{$") ~= nil,
    closes = text:find("^}") ~= nil,
    binds = text:match("^[^=(]-const [^=(]-([%w_$]+) = .*;$") or text:match("^enum { ([%w_$]+) = [^,]*};$"),
    parameters = parameters_of(text:match("^static .-" .. CALL .. " {$")),
    calls = text:find(CALL) ~= nil,
    is_comment = text == "" and form:find("%S") ~= nil,
    is_test = test ~= nil,
    rest = rest and Writer.line(rest),
  }
end

---@param names Names takes those that the written lines ask for
---@return Writer
function Writer.new(names)
  return setmetatable(
    { pending = {}, blocks = {}, bare = 0, unasked = " ", texts = {}, names = names },
    Writer
  )
end

---@param form string
---@param unasked string
---@return string without the arguments or parameters that local functions lack
local function trimmed(form, unasked)
  return (
    form:gsub(CALL, function(callee, brackets)
      local kept = {}
      for place, item in ipairs(items_of(brackets)) do
        kept[#kept + 1] = not unasked:find((" %s:%d "):format(callee, place), 1, true)
            and trimmed(item, unasked)
          or nil
      end
      return ("%s(%s)"):format(
        callee,
        kept[1] and table.concat(kept, ", ") or form:find("^static") and "void" or ""
      )
    end)
  )
end

-- Kernels of one kind lack the same parameters again and again.
local trimmed_forms = code.cache(function(unasked)
  return code.cache(function(form)
    return trimmed(form, unasked)
  end)
end)

---@param written WrittenLine
---@param asked Names in the block that the line opens, or else in the rest of its own
---@return Code? nil for a binding that nothing asks for
function Writer:resolve(written, asked)
  local line, values = written.line, written.values
  local name = line.binds and code.spell(line.binds, values)
    or line == VALUE and type(values[1]) == "table" and values[1].binds
  if name and not asked[name] and asked ~= self.names then
    return nil
  end
  for _, parameter in ipairs(line.parameters or NONE) do
    self.unasked = asked[parameter.name] and self.unasked or self.unasked .. parameter.entry
  end
  local form = line.calls and trimmed_forms[self.unasked][line.form] or line.form
  local made = code.fill(form, values)
  made:ask(asked)
  asked[name or ""] = nil
  return made
end

---Goes through the pending lines from the last, because a binding may be all that asks for an earlier one.
function Writer:flush()
  local scopes, texts = { self.names }, {}
  local is_written = true ---@type boolean?
  for place = #self.pending, 1, -1 do
    local line = self.pending[place].line
    scopes[#scopes + 1] = line.closes and not line.opens and {} or nil
    local is_wanted = is_written or not line.is_comment
    local made = is_wanted and self:resolve(self.pending[place], scopes[#scopes]) or nil
    is_written = made ~= nil
    texts[#texts + 1] = made and self.pending[place].indent .. made.text
    if line.opens then
      for name in pairs(table.remove(scopes)) do
        scopes[#scopes][name] = true
      end
      scopes[#scopes + 1] = line.closes and {} or nil
    end
  end
  self.pending = {}
  list.extend(self.texts, list.reversed(texts))
end

---@param line TemplateLine
---@param values Piece[]
function Writer:add(line, values)
  local blocks, first = self.blocks, values[1]
  local is_decided = line.rest ~= nil and type(first) == "boolean"
  local is_dead = blocks[#blocks] == "dead" or is_decided and line.is_test and not first
  local closed = line.closes and table.remove(blocks)
  local indent = line.indent:sub(4 * self.bare + 1)
  if line.opens then
    blocks[#blocks + 1] = is_dead and "dead" or is_decided and "bare" or "braced"
  end
  self.bare = self.bare
    + (line.opens and blocks[#blocks] == "bare" and 1 or 0)
    - (closed == "bare" and 1 or 0)
  if is_dead or closed == "bare" or is_decided and (line.opens or line.rest.form == "") then
    return
  elseif line.rest and line.rest.form == "" and not line.is_test then
    for _, item in ipairs(type(first) == "table" and not getmetatable(first) and first or { first }) do
      self.pending[#self.pending + 1] = { line = VALUE, values = { item }, indent = indent }
    end
  else
    self.pending[#self.pending + 1] =
      { line = is_decided and line.rest or line, values = values, indent = indent }
  end
  if closed and #blocks == 0 then
    self:flush()
  end
end

return Writer
