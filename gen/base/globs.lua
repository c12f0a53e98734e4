-- Globs over node names: `*` is any text, `?` one character, and `[a-c]` or `[!a-c]` one of a set.

local globs = {}

-- Unlike utf8.charpattern, it also takes the bytes of a name that is not UTF-8.
local CHARACTER = ".[\x80-\xbf]*"

---@param glob string
---@param at integer
---@param character string
---@return integer? after the glob's item at `at`, if it takes the character
local function take(glob, at, character)
  local negation, set, after = glob:match("^%[(!?)(.[^%]]*)%]()", at)
  if not set then
    local item = glob:match(CHARACTER, at)
    return (item == "?" or item == character) and at + #item or nil
  end
  local is_in_range = false
  local singles = set:gsub(("(%s)%%-(%s)"):format(CHARACTER, CHARACTER), function(first, last)
    is_in_range = is_in_range or first <= character and character <= last
    return ""
  end)
  return (is_in_range or singles:find(character, 1, true) ~= nil) == (negation == "") and after or nil
end

---Goes back only to the last star, so that no glob takes exponential time, as a Lua pattern could.
---@param glob string
---@param name string
---@return boolean whether the glob covers the whole name
function globs.matches(glob, name)
  local at, position, after_star, star_end = 1, 1, nil, 0
  while position <= #name do
    if glob:sub(at, at) == "*" then
      at, after_star, star_end = at + 1, at + 1, position
    else
      local character = name:match(CHARACTER, position)
      local after = take(glob, at, character)
      if after then
        at, position = after, position + #character
      elseif after_star then
        star_end = star_end + #name:match(CHARACTER, star_end)
        at, position = after_star, star_end
      else
        return false
      end
    end
  end
  return glob:find("^%**$", at) ~= nil
end

---@param patterns string[]
---@param names string[]
---@return boolean whether some glob covers some name
function globs.any_matches(patterns, names)
  for _, glob in ipairs(patterns) do
    for _, name in ipairs(names) do
      if globs.matches(glob, name) then
        return true
      end
    end
  end
  return false
end

return globs
