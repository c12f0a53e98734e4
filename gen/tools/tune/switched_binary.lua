-- The binary of a model with switches. They lie among its weights and are set in the file, because the
-- binary of an image deployment takes no second input.

local binary = require("tools.verify.binary")
local compile = require("build.compile")
local disk = require("base.disk")
local emulation = require("tools.emulation")
local errors = require("base.errors")
local host = require("host")
local list = require("base.list")
local temp_folder = require("build.temp_folder")

---@class SwitchedBinary
---@field binary Binary
---@field switches Switches
---@field private offset integer? of the switches in the file, unless no kernel reads one
local SwitchedBinary = {}
SwitchedBinary.__index = SwitchedBinary

---@param path string
---@param marker string
---@return integer? offset
local function find_in_file(path, marker)
  local passed, tail = 0, ""
  for block in assert(disk.blocks(path)) do
    local text = tail .. block
    local found = text:find(marker, 1, true)
    if found then
      return passed - #tail + found - 1
    end
    passed, tail = passed + #block, text:sub(-#marker)
  end
  return nil
end

---@param temp TempFolder
---@param graph SourceGraph
---@param settings Settings without a precision mode, or for int8 with all of it
---@param switches Switches
---@return SwitchedBinary with every switch off
function SwitchedBinary.build(temp, graph, settings, switches)
  local own = emulation.settings(settings)
  local module = errors.in_file(settings.model, compile.module, graph, own, switches)

  -- Only now a constant, so that no pass has folded it. The marker follows the switches.
  local subject, off, marker = switches.tensor, switches:bytes({}), host.sha256(temp.root)
  subject.role, subject.data, subject.size = "constant", host.buffer(off .. marker), #off + #marker
  local program = compile.plan(module, own)
  local built = binary.of_program(temp, program)
  local is_read = list.find_by(program.weights.entries, "tensor", subject)
  local found = is_read
    and (
      find_in_file(built.path, marker)
      or errors.system(
        "the binary does not hold its weights as they were given; try without --cc and --cflags"
      )
    )
  return setmetatable(
    { binary = built, switches = switches, offset = found and found - #off },
    SwitchedBinary
  )
end

---@param plan TunePlan which the binary follows from now on
function SwitchedBinary:set(plan)
  if self.offset then
    local file <close>, reason = io.open(self.binary.path, "r+b")
    if
      not (file and file:seek("set", self.offset) and file:write(self.switches:bytes(plan)) and file:flush())
    then
      temp_folder.check_written("a trial's switches", reason or "no room")
    end
  end
end

return SwitchedBinary
