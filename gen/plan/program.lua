-- A program: a module, and all that is decided about it for a build's targets. Each of the planning steps
-- fills in its own part. None changes the module, so it can be planned again in another way.
local list = require("base.list")
local targets = require("targets")

---How a module runs on one target. Nothing in it changes a bit of the results.
---@class Schedule
---@field target Target
---@field tilings Tilings
---@field choices table<Node, Choices>
---@field kernels table<Node, Kernel>
---@field calls Node[] the nodes that the entries call a kernel for, entry after entry, in running order
---@field repeats table<Node, integer> the most times that each of those runs
---@field sequences table<Entry, { calls: Node[], first_call: integer }> each entry's share, counted from 0

---@alias Tilings table<Node, string> a node that is absent has its default

---@class Program
---@field settings Settings
---@field module Module
---@field whole Program? if this is only one of its faces
---@field schedules Schedule[] one for each target, the best first. All have the same calls
---@field schedule Schedule the first, which reports describe
---@field memory MemoryPlan with room for any of them
---@field weights WeightsPlan of them all

---@param module Module
---@param settings Settings
---@param tilings table<Target, Tilings>?
---@return Program with nothing decided
return function(module, settings, tilings)
  local schedules = list.map(targets.all_of(settings.target), function(target)
    local schedule = { target = target, choices = {}, kernels = {}, calls = {}, repeats = {}, sequences = {} }
    schedule.tilings = tilings and tilings[target] or {}
    return schedule
  end)
  local program = { settings = settings, module = module, schedules = schedules, schedule = schedules[1] }
  return program --[[@as Program]]
end
