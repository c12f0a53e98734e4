-- Reads the tables of a FlatBuffers file, and checks each offset before it is followed.
local errors = require("base.errors")
local host = require("host")
local limits = require("base.limits")

local flatbuffer = {}

-- What a table or a number costs in memory, about.
local TABLE_BYTES, NUMBER_BYTES = 16, 4
local ALIGNMENT = 4

---@class FlatFile
---@field bytes Buffer
---@field allowance integer of bytes to decode. Offsets may share a target, so a file can stand for any size

---A field's slot counts from 0, in the order of the schema.
---@class FlatTable
---@field private file FlatFile
---@field private what string
---@field private start integer
---@field private slots integer where its fields' offsets are
---@field private slot_count integer
local Table = {}
Table.__index = Table

---@param file FlatFile
---@param start integer
---@param length integer
---@param what string
local function check_range(file, start, length, what)
  if start < 0 or length < 0 or length > file.bytes:size() - start then
    errors.input(
      "the file is truncated or damaged: %s lies outside its %d bytes; copy or convert it again",
      what,
      file.bytes:size()
    )
  end
end

---@param file FlatFile
---@param bytes integer
local function spend(file, bytes)
  file.allowance = file.allowance - bytes
  if file.allowance < 0 then
    errors.input("the file has far more parts than any real model of its size; it is damaged or hostile")
  end
end

---@param file FlatFile
---@param start integer
---@param format string of string.unpack
---@param what string
---@return any
local function number_at(file, start, format, what)
  local size = string.packsize(format)
  check_range(file, start, size, what)
  return (string.unpack("<" .. format, file.bytes:bytes(start, size)))
end

---@param file FlatFile
---@param pointer integer where its offset is
---@param what string
---@return FlatTable
local function table_at(file, pointer, what)
  spend(file, TABLE_BYTES)
  local start = pointer + number_at(file, pointer, "I4", what)
  local layout = start - number_at(file, start, "i4", what)
  local layout_bytes = number_at(file, layout, "I2", what)
  check_range(file, layout, layout_bytes, what)
  local fields = { file = file, what = what, start = start, slots = layout + 4 }
  fields.slot_count = (layout_bytes - 4) // 2
  return setmetatable(fields, Table)
end

---@private
---@param slot integer
---@return integer? where the field is, unless it is absent
function Table:place(slot)
  local offset = slot < self.slot_count and number_at(self.file, self.slots + 2 * slot, "I2", self.what) or 0
  return offset ~= 0 and self.start + offset or nil
end

---@private
---@param slot integer
---@param size integer of an element
---@return integer start
---@return integer count
function Table:vector(slot, size)
  local pointer, what = self:place(slot), "a part of " .. self.what
  if not pointer then
    return 0, 0
  end
  local start = pointer + number_at(self.file, pointer, "I4", what)
  local count = number_at(self.file, start, "I4", what)
  check_range(self.file, start + 4, count * size, what)
  return start + 4, count
end

---@param slot integer
---@param format string
---@param default number? 0 unless given
---@return any
function Table:number(slot, format, default)
  local place = self:place(slot)
  return place and number_at(self.file, place, format, self.what) or default or 0
end

---@param slot integer
---@param format string
---@return any[]
function Table:numbers(slot, format)
  local size, numbers = string.packsize(format), {}
  local start, count = self:vector(slot, size)
  spend(self.file, count * NUMBER_BYTES)
  local bytes = self.file.bytes:bytes(start, count * size)
  for index = 1, count do
    numbers[index] = string.unpack("<" .. format, bytes, 1 + (index - 1) * size)
  end
  return numbers
end

---@param slot integer
---@return string
function Table:text(slot)
  local start, count = self:vector(slot, 1)
  spend(self.file, count)
  return self.file.bytes:bytes(start, count)
end

---@param start integer in the file
---@param length integer
---@return Buffer
function Table:range(start, length)
  check_range(self.file, start, length, "the data of " .. self.what)
  if start % ALIGNMENT == 0 then
    return self.file.bytes:slice(start, length)
  end
  spend(self.file, length)
  return host.buffer(self.file.bytes:bytes(start, length))
end

---@param slot integer
---@return Buffer
function Table:bytes(slot)
  return self:range(self:vector(slot, 1))
end

---@param slot integer
---@param what string
---@return FlatTable?
function Table:table(slot, what)
  local pointer = self:place(slot)
  return pointer and table_at(self.file, pointer, ("the %s of %s"):format(what, self.what))
end

---@param slot integer
---@param noun string for one of them
---@return FlatTable[]
function Table:tables(slot, noun)
  local start, count = self:vector(slot, 4)
  local tables = {}
  for index = 0, count - 1 do
    tables[index + 1] = table_at(self.file, start + 4 * index, noun .. " " .. index)
  end
  return tables
end

---@param bytes Buffer
---@param what string
---@return FlatTable
function flatbuffer.root(bytes, what)
  return table_at({ bytes = bytes, allowance = bytes:size() * limits.parser_growth }, 0, what)
end

return flatbuffer
