-- What a compiler's words say of it: the system and the architecture that it compiles for.

local host = require("host")
local list = require("base.list")
local paths = require("base.paths")

local cross = {}

local SYSTEMS = {
  linux = "linux",
  windows = "windows",
  mingw32 = "windows",
  macos = "macos",
  macosx = "macos",
  darwin = "macos",
}
local MACHINES = { x86_64 = "x86-64", amd64 = "x86-64", aarch64 = "arm64", arm64 = "arm64" }

---@param settings Settings
---@return string[] parts of a name such as x86_64-w64-mingw32, from a flag or from the compiler's own name
local function triple_of(settings)
  local words, triple = list.join(settings.cc, settings.cflags), ""
  for place, word in ipairs(words) do
    local prefix = place <= #settings.cc and not word:find("^%-") and paths.base_name(word)
    triple = word:match("^%-%-target=(.*)")
      or words[place - 1] == "-target" and word
      or prefix and (prefix:match("^([^-]+%-.+)%-g?cc") or prefix:match("^([^-]+%-.+)%-clang"))
      or triple
  end
  return list.matches(triple, "[^-]+")
end

---@param settings Settings
---@return SystemName? system unless the words name none
function cross.system(settings)
  return list.collect(triple_of(settings), function(part)
    return SYSTEMS[part] or SYSTEMS[part:match("^%a+")]
  end)[1]
end

---@param settings Settings
---@return string architecture as --target calls it, or generic for any other
---@return boolean is_foreign whether this machine has another
function cross.architecture(settings)
  local machine, own = triple_of(settings)[1], MACHINES[host.machine] or host.machine
  local is_named = machine and machine ~= "native" and (cross.system(settings) or machine:find("^arm"))
  machine = is_named and machine or host.machine
  return MACHINES[machine] or "generic", (MACHINES[machine] or machine) ~= own
end

---@param cc string[]
---@return boolean
function cross.is_zig(cc)
  local place = list.index_of(cc, "cc")
  return place ~= nil and place > 1 and paths.base_name(cc[place - 1]):find("zig") ~= nil
end

return cross
