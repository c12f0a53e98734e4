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
---@return integer[]? starts for each item of the glob, where its text starts; nil unless it covers the name
local function align(glob, name)
  local at, position, after_star, star_end, starts = 1, 1, nil, 0, {}
  while position <= #name do
    starts[at] = position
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
        return nil
      end
    end
  end
  for rest = at, #glob + 1 do
    starts[rest] = position
  end
  return glob:find("^%**$", at) and starts or nil
end

---@param glob string
---@param name string
---@return boolean whether the glob covers the whole name
function globs.matches(glob, name)
  return align(glob, name) ~= nil
end

---@param glob string
---@param name string
---@return string[]? the text that each wildcard takes, if the glob covers the name
function globs.captures(glob, name)
  local starts, captures, at = align(glob, name), {}, 1
  while starts and at <= #glob do
    local wild_end = glob:match("^%[!?.[^%]]*%]()", at) or glob:match("^[*?]()", at)
    captures[#captures + 1] = wild_end and name:sub(starts[at], starts[wild_end] - 1)
    at = wild_end or at + 1
  end
  return starts and captures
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
