-- A checksum inside a text file, by which a later command knows that nobody has changed the file.

local host = require("host")

local seal = {}

---What the text holds in the checksum's place until it is closed.
seal.BLANK = ("0"):rep(64)

---@param text string
---@param label string a pattern for what stands before the checksum
---@return string text with its checksum; one that has no place for it stays as it is
function seal.close(text, label)
  local place = "(" .. label .. ")%x+"
  local blank = text:gsub(place, "%1" .. seal.BLANK, 1)
  return (blank:gsub(place, "%1" .. host.sha256(blank), 1))
end

---@param text string
---@param label string
---@return boolean
function seal.is_broken(text, label)
  return seal.close(text, label) ~= text
end

return seal
