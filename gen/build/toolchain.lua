-- Runs clang-format and the C compiler in a temporary folder, never through a shell.

local disk = require("base.disk")
local errors = require("base.errors")
local files = require("host.files")
local host = require("host")
local list = require("base.list")
local process = require("host.process")
local public_words = require("options.public_words")
local systems = require("build.systems")
local temp_folder = require("build.temp_folder")

local toolchain = {}

local MOST_LINES = 40
local FORMATTER = "clang-format"
local INSTALL_FORMATTER = "install it, for example with `apt install clang-format`"
local INSTALL_COMPILER = "install a C compiler, or name one with --cc"
-- A static libpng needs zlib named.
local CODEC_LIBRARIES = { "-lpng", "-ljpeg", "-lz" }
local INSTALL_CODECS = "if libpng or libjpeg is missing, `apt install libpng-dev libjpeg-dev` "
  .. "(a cross compiler needs those of its system, in folders that --cflags names) or add --no_codecs; else "
local NAME_TARGET = "if the compiler is not for x86, add --target neon or --target generic; else "
local KILLED_STATUS = 128 + 9 -- by SIGKILL
local TOO_LARGE_STATUS = 128 + 25 -- by SIGXFSZ

---@param output string
---@return string
local function first_lines(output)
  local lines = {}
  for line in output:gsub("[^\n]$", "%0\n"):gmatch("([^\n]*)\n") do
    lines[#lines + 1] = #lines < MOST_LINES and line or #lines == MOST_LINES and "..." or nil
  end
  return table.concat(lines, "\n")
end

---@param status integer of a tool that failed
---@param output string
---@return string? remedy if the machine is at fault, and not the tool
local function machine_remedy(status, output)
  for _, phrase in ipairs({ "No space left on device", "Disk quota exceeded" }) do
    if output:find(phrase, 1, true) then
      return "the temporary folder is full; " .. temp_folder.MAKE_ROOM
    end
  end
  if status == KILLED_STATUS or output:find("Killed signal", 1, true) then
    return "it was killed, probably for lack of memory; free some"
  end
end

---LLVM's tools take the limit for a crash of their own, and may name it only after a backtrace, or never.
---@param status integer of a tool that failed
---@param output string
---@return boolean
local function hit_size_limit(status, output)
  if status == TOO_LARGE_STATUS or output:find(disk.TOO_LARGE, 1, true) then
    return true
  end
  local is_likely = output:find("File size limit exceeded", 1, true) or output:find("Stack dump:", 1, true)
  return is_likely ~= nil and process.file_size_limit() ~= nil
end

---@param temp TempFolder
---@param command string[]
---@param remedy string for a program that does not start
---@return integer status
---@return string output its start
function toolchain.run(temp, command, remedy)
  local words = list.slice(command)
  if words[1]:find("^[^/]+/") then -- relative to where the user is, not to the temporary folder
    words[1] = (files.real_path(".") or ".") .. "/" .. words[1]
  end
  local status, output = process.run(words, temp.folder, true)
  errors.stop_if_interrupted()
  status = status or errors.system("cannot run %s (%s); %s", errors.quote(command[1]), output, remedy)
  if status ~= 0 and hit_size_limit(status, output) then
    temp_folder.check_written("the output of " .. errors.quote(command[1]), disk.TOO_LARGE)
  end
  return status, first_lines(output)
end

---@param temp TempFolder
---@param program string[]
---@param remedy string
---@return string
local function version_of(temp, program, remedy)
  local command = list.join(program, { "--version" })
  local _, output = toolchain.run(temp, command, remedy)
  return (output:match("[^\n]*"):gsub("%S+", public_words.flag))
end

---@param temp TempFolder
---@param cc string[]
---@return string
function toolchain.compiler_version(temp, cc)
  return version_of(temp, cc, INSTALL_COMPILER)
end

---@param temp TempFolder
---@param settings Settings
---@return table<string, string> versions of the tools that the build runs
function toolchain.versions(temp, settings)
  return {
    ingot = host.version,
    clang_format = version_of(temp, { FORMATTER }, INSTALL_FORMATTER),
    cc = not settings.no_compile and toolchain.compiler_version(temp, settings.cc) or nil,
  }
end

---@param temp TempFolder
---@param paths string[] relative
function toolchain.format(temp, paths)
  temp:write_aside(".clang-format", assert(host.embedded(".clang-format")))
  local command = { FORMATTER, "--style=file:../.clang-format", "-i", table.unpack(paths) }
  local status, output = toolchain.run(temp, command, INSTALL_FORMATTER)
  if status ~= 0 then
    local remedy = machine_remedy(status, output) or "use version 14 or later"
    errors.system("clang-format failed with status %d; %s:\n%s", status, remedy, output)
  end
end

---@param program Program
---@param outputs string[] the build's files, relative
---@return string[] command to run in the output folder
function toolchain.compile_command(program, outputs)
  local settings, system = program.settings, systems.of(program.settings)
  local sources = list.filter(outputs, function(path)
    return path:find("%.c$")
  end)
  table.sort(sources)
  return list.join(
    settings.cc,
    { "-std=c11", "-O2" },
    systems.flags(program),
    { settings.static and "-static" or nil },
    settings.cflags,
    { "-o", system.binary:format(settings.name) },
    sources,
    program.module.takes_images and not settings.no_codecs and CODEC_LIBRARIES or {},
    system.libraries,
    system.sections,
    systems.linking(settings)
  )
end

---@param command string[]
---@return string file that it writes
function toolchain.product_of(command)
  local product
  for place, word in ipairs(command) do
    product = word == "-o" and command[place + 1] or product
  end
  return product
end

---@param temp TempFolder
---@param command string[]
---@return string warnings
function toolchain.compile(temp, command)
  local binary = toolchain.product_of(command)
  local status, output = toolchain.run(temp, command, INSTALL_COMPILER)
  local remedy = "check --cc and --cflags, or keep the C with --no_compile"
  if status ~= 0 then
    remedy = list.index_of(command, CODEC_LIBRARIES[1]) and INSTALL_CODECS .. remedy or remedy
    remedy = output:find("intrin.h", 1, true) and NAME_TARGET .. remedy or remedy
    local failed = "the C compiler failed with status %d; %s\n%s\n%s"
    errors.system(
      failed,
      status,
      machine_remedy(status, output) or remedy,
      table.concat(command, " "),
      output
    )
  elseif not files.status(temp.folder .. "/" .. binary) then
    remedy = files.status(("%s/%s.exe"):format(temp.folder, binary)) and "add --system windows" or remedy
    errors.system("the C compiler %s wrote no binary; %s", errors.quote(command[1]), remedy)
  end
  temp:adopt(binary)
  return output
end

return toolchain
