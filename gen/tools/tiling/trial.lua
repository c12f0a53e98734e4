-- A trial build: the whole model with some choice of tilings, compiled with a main that times its kernels.
-- Timing them in their places gives each the caches that it will really find.
local errors = require("base.errors")
local files = require("host.files")
local throwaway = require("build.throwaway")
local toolchain = require("build.toolchain")

local trial = {}

---@class Trial
---@field temp TempFolder
---@field program Program
local Trial = {}
Trial.__index = Trial

---@class TrialTiming
---@field outputs string a hash of their bits
---@field [integer] integer the fewest nanoseconds of each of `program.schedule.calls`

local MUST_RUN = "measuring tilings needs a compiler whose output runs here: check --cc and --cflags and "
  .. "that programs may run in $TMPDIR, or tune on the machine that the build is for and pass --tiling"

function Trial:__close()
  files.remove_tree(self.temp.folder)
end

---Keep the result in a `<close>` variable, because it is as large as the weights.
---@param parent TempFolder
---@param folder string a name that no other open trial has
---@param planned Program
---@return Trial
function trial.build(parent, folder, planned)
  local temp = parent:beside(folder)
  return setmetatable({ temp = temp, program = throwaway.compile(temp, planned, "timer") }, Trial)
end

---@param is_shared boolean among as many threads as the binary uses by default
---@return TrialTiming
function Trial:time(is_shared)
  local command = { self.temp.folder .. "/" .. self.program.settings.name, is_shared and "shared" or nil }
  local status, output = toolchain.run(self.temp, command, MUST_RUN)
  local outputs, times = output:match("timed (%x+)([ %d]*)")
  local turn = { outputs = outputs }
  for nanoseconds in (times or ""):gmatch("%d+") do
    turn[#turn + 1] = tonumber(nanoseconds)
  end
  if status ~= 0 or #turn ~= #self.program.schedule.calls then
    errors.system("a trial build gave status %d and no times; %s\n%s", status, MUST_RUN, output)
  end
  return turn
end

return trial
