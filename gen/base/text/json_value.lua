-- A value in a user's JSON file, and checks of its form. Every error has the file and the line.
local UserLine = require("base.text.user_file").UserLine
local errors = require("base.errors")
local list = require("base.list")
local wording = require("base.wording")

---@class JsonValue: UserLine
---@field kind "object"|"list"|"string"|"number"|"boolean"|"null"
---@field line integer where its key is, or else where it starts
---@field key string? in an object
---@field value any of a string, a number or a boolean
---@field unsigned integer? the bits of a number that only uint64 holds; `value` is then rounded
---@field [integer] JsonValue the members in the file's order, repeated keys included
local JsonValue = setmetatable({}, UserLine)
JsonValue.__index = JsonValue

local MOST_KEYS_LISTED = 16
local KIND_NAMES = {
  object = "an object in { }",
  list = "a list in [ ]",
  string = "text in quotes",
  number = "a number",
  boolean = "true or false",
  null = "null",
}

---@return string place with the key of this member
function JsonValue:key_place()
  return self:place() .. ": " .. errors.plain(self.key)
end

---@param kind string
---@param example string
---@return JsonValue self
function JsonValue:expect(kind, example)
  if self.kind ~= kind then
    local subject = self.key and "the value of " .. errors.quote(self.key) or "this"
    local found, wanted = KIND_NAMES[self.kind], KIND_NAMES[kind]
    self:fail("%s is %s, not %s; write for example %s", subject, found, wanted, example)
  end
  return self
end

---@param keys string[] in lower case
---@return string key which of them this member's is, in any letter case
function JsonValue:known_key(keys)
  return keys[list.index_of(keys, self.key:lower())]
    or self:fail("%q is not a key here%s", self.key, wording.choices(self.key, keys))
end

---@param example string
---@param keys string[]? those that it may have, in any letter case, which this corrects; by default any
---@return table<string, JsonValue> members by key
function JsonValue:members(example, keys)
  local members = {}
  for _, member in ipairs(self:expect("object", example)) do
    local written = member.key --[[@as string]]
    member.key = keys and wording.meant(written, keys) or written
    if keys and not list.index_of(keys, member.key) then
      local remedy = #keys > MOST_KEYS_LISTED and "docs/descriptions.md has the keys"
        or #keys == 0 and "remove it"
        or "use one of " .. table.concat(keys, ", ")
      member:fail("%q is not a key here%s; %s", written, wording.suggestion(written, keys), remedy)
    elseif members[member.key] then
      member:fail("%q is on line %d too; keep one", written, members[member.key].line)
    end
    members[member.key] = member
  end
  return members
end

---@param member JsonValue?
---@param example string the key and a value
---@return JsonValue member
function JsonValue:required(member, example)
  return member or self:fail("%s is missing; add for example %s", example:match('^"[^"]*"'), example)
end

---@param example string
---@return string text never empty
function JsonValue:text(example)
  local text = self:expect("string", example).value
  return text ~= "" and text or self:fail("the text is empty; write for example %s", example)
end

---@param example string of one
---@return string[] texts of a list, or one alone
function JsonValue:texts(example)
  return list.map(self.kind == "list" and self or { self }, function(item)
    return item:text(example)
  end)
end

return JsonValue
