-- Changes one value or key of a JSON text, which stays JSON.

local cjson = require("host.json")
local mutate_text = require("mutators.text")
local pool = require("mutators.pool")

local NULL = cjson.parse("null")

---@return {parent: table, index: integer}[]
local function slots_of(value, slots)
  for index, item in ipairs(type(value) == "table" and value or {}) do
    slots[#slots + 1] = { parent = value, index = index }
    slots_of(item, slots)
  end
  return slots
end

local function encode(value)
  if type(value) == "string" then
    return '"'
      .. value:gsub('[%c"\\]', function(letter)
        return ("\\u%04x"):format(letter:byte())
      end)
      .. '"'
  elseif type(value) == "number" then
    return value ~= value and "1e999" or ("%.17g"):format(value):gsub("inf", "1e999")
  elseif type(value) ~= "table" then
    return value == NULL and "null" or tostring(value)
  end
  local items = {}
  for index, item in ipairs(value) do
    items[index] = (value.keys and encode(value.keys[index]) .. ":" or "") .. encode(item)
  end
  return (value.keys and "{%s}" or "[%s]"):format(table.concat(items, ","))
end

local function parse(text)
  return (cjson.parse((text:gsub("%f[/]// [^\n]*", ""))))
end

---@return any value from this text or another
---@return string key
local function borrowed(text)
  local slot = pool.one_of(slots_of({ parse(pool.one_of({ text, pool.donor() })) or {} }, {}))
  return slot.parent[slot.index], slot.parent.keys and slot.parent.keys[slot.index] or pool.word()
end

local function changed(value, text)
  if math.random(3) == 1 then
    local others =
      { pool.word(), pool.integer(0), pool.float(), true, NULL, "", {}, { keys = {} }, { value } }
    return pool.one_of(others)
  elseif type(value) == "number" then
    return pool.integer(math.tointeger(value) or 0)
  end
  return type(value) == "string" and math.random(3) > 1 and mutate_text(value) or (borrowed(text))
end

---@param text string
---@return string?
return function(text)
  local root = { (parse(text)) }
  local slot = pool.one_of(slots_of(root, {}))
  if not slot then
    return nil
  end
  local parent, index, choice = slot.parent, slot.index, math.random(8)
  if choice == 1 and parent ~= root then
    table.remove(parent, index)
    table.remove(parent.keys or {}, parent.keys and index)
  elseif choice <= 3 then
    local value, key = borrowed(text)
    table.insert(parent, index, value)
    table.insert(parent.keys or {}, parent.keys and index or 1, pool.one_of({ key, key, pool.word() }))
  elseif choice == 4 and parent.keys then
    parent.keys[index] = mutate_text(parent.keys[index])
  else
    parent[index] = changed(parent[index], text)
  end
  return encode(root[1])
end
