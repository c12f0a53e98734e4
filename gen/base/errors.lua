-- What ingot tells the user on standard error. Any Lua error that is not raised here is a bug in ingot.

local list = require("base.list")
local process = require("host.process")

local errors = {}

---@class UserError
---@field status integer the exit status
---@field message string
---@field is_misfit boolean? see `errors.misfit`
---@field is_in_constants boolean? see `errors.bad_constant`
---@field kind BlockerKind? see `errors.blocker`
---@field subject string?
local UserError = {}

function UserError:__tostring()
  return self.message
end

local LONGEST_QUOTE = 200

---As `string.format`, except that %q is a user's text through `errors.quote`, %s shows a list as [1, 2],
---and %d takes a size too.
---@param format string
---@return string
function errors.format(format, ...)
  local values, used = { ... }, 0
  local text = format:gsub("%%[^%a%%]*.", function(conversion)
    if conversion == "%%" then
      return "%"
    end
    used = used + 1
    local value = values[used]
    return conversion == "%q" and errors.quote(value)
      or type(value) == "table" and getmetatable(value) and errors.plain(tostring(value))
      or conversion:format(type(value) == "table" and list.show(value) or value)
  end)
  return text
end

---Raises an error that bad input or usage caused.
---@param format string
---@return any never so that `value or errors.input(...)` has the type of the value
function errors.input(format, ...)
  error(setmetatable({ status = 2, message = errors.format(format, ...) }, UserError))
end

---An input error of a node that no runtime could run on these shapes and constants. Unlike what ingot merely
---lacks, it is harmless in a branch that is never taken.
---@param format string
---@return any never
function errors.misfit(format, ...)
  error(setmetatable({ status = 2, message = errors.format(format, ...), is_misfit = true }, UserError))
end

---A misfit that no other sizes would mend.
---@param format string
---@return any never
function errors.bad_constant(format, ...)
  local message = errors.format(format, ...)
  error(setmetatable({ status = 2, message = message, is_misfit = true, is_in_constants = true }, UserError))
end

---An input error whose remedy depends on the whole model, and is found later.
---@param kind BlockerKind
---@param subject string?
---@param format string
---@return any never
function errors.blocker(kind, subject, format, ...)
  local message = errors.format(format, ...)
  error(setmetatable({ status = 2, message = message, kind = kind, subject = subject }, UserError))
end

---Raises an error that the toolchain or the system caused.
---@param format string
---@return any never
function errors.system(format, ...)
  error(setmetatable({ status = 3, message = errors.format(format, ...) }, UserError))
end

---@param value any what `pcall` caught
---@return boolean
function errors.is(value)
  return getmetatable(value) == UserError
end

---@param bytes string
---@return string
local function hex_escapes(bytes)
  return (bytes:gsub(".", function(byte)
    return ("\\x%02x"):format(byte:byte())
  end))
end

---Writes each zero byte, and each byte that is not part of a UTF-8 character, as \xNN.
---@param text string
---@return string
function errors.valid_utf8(text)
  local parts, from = {}, 1
  while true do
    local _, invalid = utf8.len(text, from)
    if not invalid then
      return ((table.concat(parts) .. text:sub(from)):gsub("\0", hex_escapes))
    end
    parts[#parts + 1] = text:sub(from, invalid - 1) .. hex_escapes(text:sub(invalid, invalid))
    from = invalid + 1
  end
end

-- Control characters other than tab and line feed, and the marks that reorder text.
local UNPRINTABLE = { "[\1-\8\11-\31\127]", "\xc2[\x80-\x9f]", "\xe2\x80[\xaa-\xae]", "\xe2\x81[\xa6-\xa9]" }

---Escapes whatever a terminal would act on, but keeps lines.
---@param text string
---@return string
function errors.printable(text)
  text = errors.valid_utf8(text)
  for _, pattern in ipairs(UNPRINTABLE) do
    text = text:gsub(pattern, hex_escapes)
  end
  return text
end

---A user's name or path on one line, safe for a terminal.
---@param text string
---@return string
function errors.plain(text)
  return (errors.printable(text):gsub("[\t\n]", hex_escapes))
end

---A user's name in quotes, safe for a terminal. A very long one loses its middle.
---@param text string
---@return string
function errors.quote(text)
  if #text > LONGEST_QUOTE then
    text = text:sub(1, LONGEST_QUOTE // 2) .. "..." .. text:sub(-LONGEST_QUOTE // 2)
  end
  return "'" .. errors.plain(text) .. "'"
end

local progress_is_shown = false

---Shows what ingot is doing on a terminal's last line, in place of what was there.
---@param activity string? nil clears the line
function errors.progress(activity)
  if process.stderr_is_terminal() and (activity or progress_is_shown) then
    io.stderr:write("\r\27[K", activity and activity .. "..." or "")
    progress_is_shown = activity ~= nil
  end
end

---Unwinds to the removal of temporary files if a signal has asked ingot to stop.
function errors.stop_if_interrupted()
  if process.is_interrupted() then
    errors.progress(nil)
    errors.system("interrupted")
  end
end

---@param severity "notice"|"warning"|"error"
---@param message string
function errors.report(severity, message)
  errors.progress(nil)
  io.stderr:write("ingot: ", severity, ": ", errors.printable(message), "\n")
end

---@alias Remark {severity: "notice"|"warning", message: string}

local was_said = {} ---@type table<string, true>
local held ---@type Remark[]?

---Says a thing once, however many variants of a model a command builds.
---@param remark Remark
function errors.remark(remark)
  if held then
    held[#held + 1] = remark
  elseif not was_said[remark.message] then
    was_said[remark.message] = true
    errors.report(remark.severity, remark.message)
  end
end

---@param format string
function errors.notice(format, ...)
  errors.remark({ severity = "notice", message = errors.format(format, ...) })
end

---For a setting that has no effect, or a result that may not be what the user meant.
---@param format string
function errors.warning(format, ...)
  errors.remark({ severity = "warning", message = errors.format(format, ...) })
end

---Keep the result in a `<close>` variable.
---@param action function to call however that variable's block ends
---@return table
function errors.finally(action)
  return setmetatable({}, { __close = action })
end

---Calls `action`, and holds back its notices and warnings.
---@param action function
---@return Remark[]
---@return any ... what `action` returns
function errors.holding_remarks(action, ...)
  local outer = held
  local _ <close> = errors.finally(function()
    held = outer
  end)
  local remarks = {}
  held = remarks
  return remarks, action(...)
end

---@param action function
---@return any ... what `action` returns, which prints no notice and no warning
function errors.quietly(action, ...)
  return select(2, errors.holding_remarks(action, ...))
end

---A message handler for `xpcall` that gives a bug its traceback, once.
---@param value any
---@return any
function errors.trace(value)
  if errors.is(value) or tostring(value):find("\nstack traceback:", 1, true) then
    return value
  end
  return debug.traceback(tostring(value), 2)
end

---Calls `action`, and puts `place` in front of any input error that it raises.
---@param place string
---@param action function
---@return any ... what `action` returns
function errors.within(place, action, ...)
  local results = table.pack(xpcall(action, errors.trace, ...))
  if results[1] then
    return table.unpack(results, 2, results.n)
  end
  local failure = results[2]
  if errors.is(failure) and failure.status == 2 then
    failure.message = place .. ": " .. failure.message
  end
  error(failure, 0)
end

---As `within`, for a user's file.
---@param path string
---@param action function
---@return any ...
function errors.in_file(path, action, ...)
  return errors.within(errors.plain(path), action, ...)
end

---Calls `action`, and catches any error but a bug.
---@param action function
---@return any result nil after an error
---@return UserError? failure
function errors.attempt(action, ...)
  local succeeded, outcome = xpcall(action, errors.trace, ...)
  if succeeded then
    return outcome
  end
  return nil, errors.is(outcome) and outcome or error(outcome, 0)
end

return errors
