-- A command's words as a build records them: without the folders of this machine, which may name its user.

local home = require("options.home")
local list = require("base.list")
local paths = require("base.paths")

local public_words = {}

---@param path string absolute
---@return string
local function shortened(path)
  if path:find("^//") or path == "/" then -- the rest of a URL, or no folder at all
    return path
  end
  local is_home = path:gsub("/+$", "") == home.folder():gsub("/+$", "")
  return is_home and "..." or ".../" .. paths.base_name(path)
end

---@param word string such as -I/opt/include or -Wl,-rpath,/opt/lib
---@return string
function public_words.flag(word)
  return (
    word:gsub("[^=,:@\"']+", function(part)
      local flag, path = part:match("^(%-[%a-]+)(/.*)$")
      return flag and flag .. shortened(path) or part:find("^/") and shortened(part) or nil
    end)
  )
end

---@param words string[]
---@return string[]
function public_words.flags(words)
  return list.map(words, public_words.flag)
end

---@param words string[] a program and its arguments
---@return string[] words in which $PATH has to find the program
function public_words.command(words)
  return list.join({ paths.base_name(words[1]) }, public_words.flags(list.slice(words, 2)))
end

return public_words
