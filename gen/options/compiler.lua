-- What a file from elsewhere may ask of the toolchain: a bare compiler name, and code-generation flags.

local errors = require("base.errors")
local files = require("host.files")
local list = require("base.list")

local compiler = {}

local PROGRAMS = { "cc", "gcc", "clang" }

-- stylua: ignore
local PATTERNS = {
  "^%-O[0-3sgz]?$", "^%-g[0-3]?$", "^%-m%w[%w.-]*$", "^%-march=[%w_.+-]+$", "^%-mtune=[%w_.+-]+$",
  "^%-mcpu=[%w_.+-]+$", "^%-mfpu=[%w_.+-]+$", "^%-mfloat%-abi=%l+$", "^%-mabi=%w+$", "^%-mcmodel=%l+$",
  "^%-mprefer%-vector%-width=%w+$", "^%-%-target=[%w_.-]+$", "^%-falign%-%l+=%d+$", "^%-fvisibility=%l+$",
  "^%-fsanitize=[%l,-]+$",
}

-- Listed one by one, because other -f flags load plugins or write files. Each has a -fno- form too.
-- stylua: ignore
local FEATURES = {
  "PIC", "PIE", "pic", "pie", "plt", "lto", "asynchronous-unwind-tables", "unwind-tables", "data-sections",
  "function-sections", "inline", "inline-functions", "math-errno", "omit-frame-pointer", "peel-loops",
  "schedule-insns", "schedule-insns2", "slp-vectorize", "stack-clash-protection", "stack-protector",
  "stack-protector-all", "stack-protector-strong", "strict-aliasing", "tree-vectorize", "unroll-loops",
  "vectorize", "wrapv",
}

---@param flag string
---@return boolean
local function generates_code(flag)
  if flag:find("^%-mllvm") or flag:find("^%-mmlir") or flag:find("^%-module") then -- not machine options
    return false
  end
  local pattern = list.find(PATTERNS, function(candidate)
    return flag:find(candidate)
  end)
  return pattern ~= nil
    or list.index_of(FEATURES, flag:match("^%-fno%-(.*)") or flag:match("^%-f(.*)")) ~= nil
end

---@param flags string[]
function compiler.check_flags(flags)
  for place, flag in ipairs(flags) do
    local is_triple = flags[place - 1] == "-target" and flag:find("^%w[%w_.-]*$")
    if not (generates_code(flag) or is_triple or flag == "-target" and flags[place + 1]) then
      errors.input("%q is not a code-generation flag that a file may give; pass it with --cflags", flag)
    end
  end
end

---@param words string[] a program and its flags
function compiler.check_command(words)
  local program = words[1]:find("^%w[%w_.-]*$") and words[1]:gsub("%-[%d.]+$", ""):match("[^-]*$")
  local is_zig = program == "zig" and words[2] == "cc"
  if not (is_zig or list.index_of(PROGRAMS, program)) then
    errors.input(
      "%q is not the bare name of a compiler, such as cc, clang or aarch64-linux-gnu-gcc; pass it with --cc",
      words[1]
    )
  end
  compiler.check_flags(list.slice(words, is_zig and 3 or 2))
end

---@param name string
---@return boolean whether a folder of $PATH has it
local function is_program(name)
  for folder in (os.getenv("PATH") or "/bin:/usr/bin"):gmatch("[^:]+") do
    if (files.status(folder .. "/" .. name) or {}).kind == "file" then
      return true
    end
  end
  return false
end

---@return string[] command for a user who has named none
function compiler.default()
  return not is_program("cc") and is_program("zig") and { "zig", "cc" } or { "cc" }
end

return compiler
