-- Checks the form of a description's values. Every error has the line.

local errors = require("base.errors")
local json_file = require("base.text.json_file")
local list = require("base.list")
local parsers = require("options.parsers")
local wording = require("base.wording")

local fields = {}

local MOST_KEYS_LISTED = 16

---@param file UserFile
---@param object JsonValue
---@param example string
---@param keys string[]? those that it may have, in any letter case, which this corrects; by default any
---@return table<string, JsonValue> members by key
function fields.of(file, object, example, keys)
  local members = {}
  for _, member in ipairs(json_file.expect(file, object, "object", example)) do
    local key = errors.quote(member.key)
    member.key = keys and wording.meant(member.key, keys) or member.key
    if keys and not list.index_of(keys, member.key) then
      local remedy = #keys > MOST_KEYS_LISTED and "docs/descriptions.md has the keys"
        or #keys == 0 and "remove it"
        or "use one of " .. table.concat(keys, ", ")
      file:fail(member.line, "%s is not a key here%s; %s", key, wording.suggestion(member.key, keys), remedy)
    elseif members[member.key] then
      file:fail(member.line, "%s is on line %d too; keep one", key, members[member.key].line)
    end
    members[member.key] = member
  end
  return members
end

---@param file UserFile
---@param object JsonValue
---@param member JsonValue?
---@param example string the key and a value
---@return JsonValue member
function fields.required(file, object, member, example)
  return member
    or file:fail(object.line, "%s is missing; add for example %s", example:match('^"[^"]*"'), example)
end

---@param file UserFile
---@param value JsonValue
---@param example string
---@return string text never empty
function fields.text(file, value, example)
  local text = json_file.expect(file, value, "string", example).value
  return text ~= "" and text or file:fail(value.line, "the text is empty; write for example %s", example)
end

---@param file UserFile
---@param value JsonValue a list of texts, or one alone
---@param example string of one
---@return string[]
function fields.texts(file, value, example)
  return list.map(value.kind == "list" and value or { value }, function(item)
    return fields.text(file, item, example)
  end)
end

---@param file UserFile
---@param line integer
---@return string place for `errors.within`
function fields.place(file, line)
  return errors.plain(file.path) .. ":" .. line
end

---@param file UserFile
---@param member JsonValue
---@return string place with its key
function fields.place_of(file, member)
  return fields.place(file, member.line) .. ": " .. errors.plain(member.key)
end

---@param file UserFile
---@param member JsonValue a knob's value
---@return string text as it would be written on the command line
function fields.word(file, member)
  if member.value == nil then
    json_file.expect(file, member, "string", '"direct", 2 or true')
  end
  return parsers.show(member.kind == "number" and math.tointeger(member.value) or member.value)
end

---@param file UserFile
---@param object JsonValue? values of knobs
---@return {key: string, text: string, place: string}[]
function fields.assignments(file, object)
  return object
      and fields.of(file, object, '{"epilogue": false}')
      and list.map(object, function(member)
        return { key = member.key, text = fields.word(file, member), place = fields.place_of(file, member) }
      end)
    or {}
end

return fields
