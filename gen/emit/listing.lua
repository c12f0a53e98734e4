-- A C file as a list of pieces. Each is formatted by itself, so the lines that it ends up on are known.
local errors = require("base.errors")
local list = require("base.list")

---@class ListedPiece
---@field text string whole lines
---@field is_draft boolean? it is still to be formatted; the others are written as they should look
---@field owner (KernelFunction|"calls")? of the excerpt in the report that it is part of
---@field is_call boolean?
---@field line integer? its first, from 1

---@class Listing
---@field pieces ListedPiece[]
local Listing = {}
Listing.__index = Listing

-- No draft can hold this, because a model's asterisks are escaped wherever they reach the C.
local DIVIDER = "/* next piece */"
local WIDTH = 110

---@return Listing
function Listing.new()
  return setmetatable({ pieces = {} }, Listing)
end

---Fills lines with phrases, and breaks them only between two.
---@param start string of the first line
---@param phrases string[]
---@param indent string the start of the others
---@return string
function Listing.filled(start, phrases, indent)
  local lines = { start .. phrases[1] }
  for place = 2, #phrases do
    local fits = #lines[#lines] + #phrases[place] < WIDTH
    lines[#lines + (fits and 0 or 1)] = (fits and lines[#lines] .. " " or indent) .. phrases[place]
  end
  return table.concat(lines, "\n")
end

---@param piece ListedPiece
function Listing:add(piece)
  self.pieces[#self.pieces + 1] = piece
end

---@return string the drafts, for a formatter
function Listing:drafts()
  local texts = {}
  for _, piece in ipairs(self.pieces) do
    texts[#texts + 1] = piece.is_draft and ("%s\n%s\n\n"):format(piece.text, DIVIDER) or nil
  end
  return table.concat(texts)
end

---@param formatted string what a formatter made of the drafts
---@return string the file
function Listing:finish(formatted)
  local from, line = 1, 1
  return table.concat(list.map(self.pieces, function(piece)
    if piece.is_draft then
      local first, last = formatted:find(DIVIDER, from, true)
      if not first then
        errors.system("clang-format left out a part of the C; use version 14 or later")
      end
      piece.text, from = formatted:sub(from, first - 1):match("^\n*(.*%S)") .. "\n\n", last + 1
    end
    piece.line, line = line, line + select(2, piece.text:gsub("\n", "\n"))
    return piece.text
  end))
end

return Listing
