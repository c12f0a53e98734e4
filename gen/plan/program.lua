-- A program: a module, and all that is decided about it for one target. Each of the planning steps fills in
-- its own part. None changes the module, so it can be planned again in another way.
local targets = require("targets")

---How a module runs on one target. Nothing in it changes a bit of the results.
---@class Schedule
---@field target Target
---@field choices table<Node, Choices>
---@field kernels table<Node, Kernel>
---@field calls Node[] the nodes that the entries call a kernel for, entry after entry, in running order
---@field repeats table<Node, integer> the most times that each of those runs
---@field sequences table<Entry, { calls: Node[], first_call: integer }> each entry's share, counted from 0

---@alias Tilings table<Node, string> a node that is absent has its default

---@class Program
---@field settings Settings
---@field module Module
---@field tilings Tilings
---@field schedule Schedule
---@field memory MemoryPlan
---@field weights WeightsPlan

---@param module Module
---@param settings Settings
---@param tilings Tilings?
---@return Program with nothing decided
return function(module, settings, tilings)
  local target = targets.get(settings.target)
  local schedule = { target = target, choices = {}, kernels = {}, calls = {}, repeats = {}, sequences = {} }
  local program = { settings = settings, module = module, tilings = tilings or {}, schedule = schedule }
  return program --[[@as Program]]
end
