-- What a build's files are called on each system, and the words that its compilers and linkers need.

local errors = require("base.errors")
local list = require("base.list")
local cross = require("options.cross")
local wording = require("base.wording")

---@alias SystemName "linux"|"windows"|"macos"

---@class System
---@field title string
---@field binary string its file, where %s is the model's name
---@field library string the same
---@field libraries string[] of the system
---@field sections string[] that let the linker drop what is unused, such as the workspace of NAME_run
---@field linking string[]
---@field sharing string[] for a library, where %s is the model's name
---@field exports {file: string, form: string, each: string, data: string}? keeps out the linker's own names
---@field most_bytes integer? of the data in one binary

local systems = {}

-- 32-bit offsets must reach all of a binary, with its code.
local REACH_BYTES = (1 << 31) - (1 << 26)

-- No time in the file, and no DLL of the compiler's to ship. zig does so unasked, and refuses to be asked.
local MINGW_LINKING = { "-Wl,--no-insert-timestamp", "-static-libgcc" }

---@type table<SystemName, System>
local RECORDS = {
  linux = {
    title = "Linux",
    binary = "%s",
    library = "lib%s.so",
    libraries = { "-lm", "-pthread" },
    sections = { "-ffunction-sections", "-fdata-sections" },
    linking = { "-Wl,--gc-sections" },
    -- Its calls must reach its own functions, although another library of these names was loaded first.
    sharing = { "-Wl,-Bsymbolic", "-Wl,-soname,lib%s.so", "-Wl,--version-script=%s.exports" },
    exports = {
      file = "%s.exports",
      form = "{\nglobal:\n%slocal:\n    *;\n};\n",
      each = "    %s%s;\n",
      data = "",
    },
  },
  windows = {
    title = "Windows",
    binary = "%s.exe",
    library = "lib%s.dll",
    libraries = {},
    sections = {}, -- with its own section, MinGW would write the workspace's zeros into the file
    linking = MINGW_LINKING,
    sharing = { "%s.def" },
    exports = { file = "%s.def", form = "EXPORTS\n%s", each = "    %s%s\n", data = " DATA" },
    most_bytes = REACH_BYTES,
  },
  macos = {
    title = "macOS",
    binary = "%s",
    library = "lib%s.dylib",
    libraries = {},
    sections = {},
    linking = { "-Wl,-dead_strip" },
    sharing = { "-Wl,-install_name,@rpath/lib%s.dylib" },
    most_bytes = REACH_BYTES,
  },
}

-- Left alone, zig uses all of this CPU's extensions, and writes the folders of its cache into the binary.
local ZIG_CPU, ZIG_STRIP = "-mcpu=baseline", "-s"

---@param settings Settings
---@return System
function systems.of(settings)
  return RECORDS[settings.system]
end

---@param settings Settings
---@return string[] words for the linker
function systems.linking(settings)
  return list.without(systems.of(settings).linking, cross.is_zig(settings.cc) and MINGW_LINKING or {})
end

---@param system System
---@param name string of a model
---@return string[]
function systems.sharing(system, name)
  return list.map(system.sharing, function(word)
    return word:format(name)
  end)
end

---@param name string of a model
---@return string[] words that this module may put in a command, and that a description may not give
function systems.own_words(name)
  local words = { ZIG_STRIP }
  for _, key in ipairs(list.sorted_keys(RECORDS)) do
    local system = RECORDS[key]
    list.extend(words, list.join(system.libraries, system.linking, systems.sharing(system, name)))
  end
  return words
end

---@param settings Settings
---@return string[]
local function zig_flags(settings)
  local given = " " .. table.concat(list.join(settings.cc, settings.cflags), " ")
  local names_cpu = given:find(" %-mcpu=") or given:find(" %-march=")
  return list.join({ not names_cpu and ZIG_CPU or nil }, { not given:find(" %-g") and ZIG_STRIP or nil })
end

---@param program Program
function systems.check_size(program)
  local settings, weights, memory = program.settings, program.weights, program.memory
  local system = systems.of(settings)
  local bytes = (weights.mode == "external" and 0 or weights.bytes)
    + (memory.is_mapped and 0 or memory.workspace_bytes)
  if system.most_bytes and bytes > system.most_bytes then
    errors.input(
      "the weights and the workspace take %s, but a binary for %s holds at most %s; "
        .. "build with --weights external",
      wording.bytes(bytes),
      system.title,
      wording.bytes(system.most_bytes)
    )
  end
end

---@param program Program
---@return string[] flags that each of its commands needs
function systems.flags(program)
  local settings = program.settings
  local is_far = program.weights.is_large
    and settings.system == "linux"
    and cross.architecture(settings) == "x86-64"
  return list.join(
    { is_far and "-mcmodel=medium" or nil },
    cross.is_zig(settings.cc) and zig_flags(settings) or {}
  )
end

return systems
