-- A trial build: the whole model with some choice of tilings, compiled with a main that times its kernels.
-- Timing them in their places gives each the caches that it will really find.
local errors = require("base.errors")
local files = require("host.files")
local list = require("base.list")
local throwaway = require("build.throwaway")
local toolchain = require("build.toolchain")

local trial = {}

---@class Trial
---@field temp TempFolder
---@field program Program
---@field workloads Workload[]
local Trial = {}
Trial.__index = Trial

---@class TrialTiming
---@field outputs string a hash of their bits
---@field refusal string? why a run ended early
---@field [integer] number for each of `program.schedule.calls`, its fewest nanoseconds in all the workloads

local MUST_RUN = "measuring tilings needs a compiler whose output runs here: check --cc and --cflags and "
  .. "that programs may run in $TMPDIR, or tune on the machine that the build is for and pass --tiling"

function Trial:__close()
  files.remove_tree(self.temp.folder)
end

---Keep the result in a `<close>` variable, because it is as large as the weights.
---@param parent TempFolder
---@param folder string a name that no other open trial has
---@param planned Program
---@param workloads Workload[]
---@return Trial
function trial.build(parent, folder, planned, workloads)
  local temp = parent:beside(folder)
  return setmetatable(
    { temp = temp, program = throwaway.compile(temp, planned, "timer"), workloads = workloads },
    Trial
  )
end

---@param is_shared boolean among as many threads as the binary uses by default
---@param workloads Workload[]? in place of its own
---@return TrialTiming
function Trial:time(is_shared, workloads)
  local turn = list.repeated(0, #self.program.schedule.calls) --[[@as TrialTiming]]
  turn.outputs = ""
  for _, workload in ipairs(workloads or self.workloads) do
    local command = {
      self.temp.folder .. "/" .. self.program.settings.name,
      "--profile",
      not is_shared and "--threads=1" or nil,
    }
    local status, output = toolchain.run(self.temp, list.join(command, workload.arguments), MUST_RUN)
    local outputs, text = output:match("timed (%x+)([ %d]*)")
    local times = list.matches(text or "", "%d+")
    if status ~= 0 or #times == 0 or #times > #turn then -- an entry's times end with its own kernels
      errors.system("a trial build gave status %d and no times; %s\n%s", status, MUST_RUN, output)
    end
    for call, nanoseconds in ipairs(times) do
      turn[call] = turn[call] + tonumber(nanoseconds) * workload.weight
    end
    turn.outputs, turn.refusal = turn.outputs .. outputs, output:match("refused: ([^\n]*)")
  end
  return turn
end

return trial
