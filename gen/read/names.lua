-- Hands out unique names. They are made from other names and never from a count, so that a change to
-- one part of a model renames nothing in another.

local host = require("host")

local names = {}

local LONGEST = 200
local KEPT_ENDS, HASH_DIGITS = 80, 12

---@class NamePool
---@field private reserved table<string, true> the model's own names
---@field private taken table<string, true>
---@field private last_variant table<string, string>
local NamePool = {}
NamePool.__index = NamePool

---@return NamePool
function names.pool()
  return setmetatable({ reserved = {}, taken = {}, last_variant = {} }, NamePool)
end

---Keeps `invent` away from a name that the model uses.
---@param name string?
function NamePool:reserve(name)
  self.reserved[name or ""] = true
end

---@param name string one of the model's own
---@return boolean is_first whether this is its first use
function NamePool:claim(name)
  local is_first = name ~= "" and not self.taken[name]
  self.taken[name] = true
  return is_first
end

---Nested function calls would otherwise make names of any length.
---@param name string
---@return string
local function shortened(name)
  if #name <= LONGEST then
    return name
  end
  return name:sub(1, KEPT_ENDS) .. "~" .. host.sha256(name):sub(1, HASH_DIGITS) .. "~" .. name:sub(-KEPT_ENDS)
end

---@param candidates string[] the best first
---@return string name the first that is free, or else the last with underscores added
function NamePool:invent(candidates)
  local name
  for _, candidate in ipairs(candidates) do
    name = shortened(candidate)
    if not self.reserved[name] and self:claim(name) then
      return name
    end
  end
  local variant = self.last_variant[name] or name
  repeat
    variant = shortened(variant .. "_")
  until not self.reserved[variant] and self:claim(variant)
  self.last_variant[name] = variant
  return variant
end

return names
