-- Opens a text file that a user wrote, and words the places in it.

local errors = require("base.errors")
local host = require("host")
local limits = require("base.limits")
local paths = require("base.paths")
local wording = require("base.wording")

local user_file = {}

---@class UserLine
---@field file UserFile
---@field line integer|string or "LINE:COLUMN"
local UserLine = {}
UserLine.__index = UserLine
user_file.UserLine = UserLine

---@return string
function UserLine:place()
  return errors.plain(self.file.path) .. ":" .. self.line
end

---Without the folder, for the places that reach the generated C.
---@return string
function UserLine:short_place()
  return errors.plain(paths.base_name(self.file.path)) .. ":" .. self.line
end

---@param format string
---@return any never
function UserLine:fail(format, ...)
  return errors.input("%s: %s", self:place(), errors.format(format, ...))
end

---For names and values. Comments may be in any encoding, because nothing reads them.
---@param text string
---@return string text
function UserLine:require_utf8(text)
  return utf8.len(text) and text
    or self:fail("%q is in another encoding, such as GBK or Latin-1; save the file as UTF-8", text)
end

---@class UserFile
---@field path string
---@field text string without a byte-order mark, and with line feeds for line ends
local UserFile = {}
UserFile.__index = UserFile

---@alias FileParser fun(file: UserFile): table[]

---@class ParsedFile
---@field source {file: string, sha256: string}
---@field entries table[]

---@param line integer|string
---@return UserLine
function UserFile:at(line)
  return setmetatable({ file = self, line = line }, UserLine)
end

---@param path string
---@param bytes string
---@return UserFile
function user_file.new(path, bytes)
  local text = bytes:gsub("\u{feff}", ""):gsub("\r\n?", "\n") -- files that were joined have a mark each
  local file = setmetatable({ path = path, text = text }, UserFile)
  if text:find("\0", 1, true) then
    file:at(1):fail("the file has zero bytes, so it is UTF-16 or not text; save it as UTF-8")
  end
  return file
end

---@param path string
---@param remedy string for a file that is too large
---@return Buffer
function user_file.map(path, remedy)
  return errors.in_file(path, paths.map_input, path, function(size)
    if size > limits.description_bytes then
      errors.input("the file is over the limit of %s; %s", wording.bytes(limits.description_bytes), remedy)
    end
  end)
end

---@param path string?
---@param parse FileParser
---@return ParsedFile?
function user_file.read(path, parse)
  if not path then
    return nil
  end
  local contents = user_file.map(path, "check that it is the right one")
  return {
    source = { file = paths.base_name(path), sha256 = host.sha256(contents) },
    entries = parse(user_file.new(path, contents:bytes())),
  }
end

return user_file
