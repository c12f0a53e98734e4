-- Plans a module for a target: the schedule, the workspace and the weights. The module stays as it is.
local choose = require("plan.choices")
local memory = require("plan.memory")
local schedule = require("plan.schedule")
local share_panels = require("plan.panels")
local targets = require("targets")
local weights = require("plan.weights")

---All that is needed to write the C.
---@class Program
---@field settings Settings
---@field module Module
---@field schedule Schedule
---@field memory MemoryPlan
---@field weights WeightsPlan

---A node that is absent has its default.
---@alias Tilings table<Node, string>

---@param module Module
---@param settings Settings
---@param tilings Tilings?
---@return Program
return function(module, settings, tilings)
  local target, choices = targets.get(settings.target), choose(module, settings)
  if module.gear_parameters then
    share_panels(module, choices, target)
  end
  for node, tiling in pairs(tilings or {}) do
    choices[node].tiling = tiling
  end
  local scheduled = schedule(module, choices, target)
  local workspace = memory(module, scheduled, settings.max_threads)
  return {
    settings = settings,
    module = module,
    schedule = scheduled,
    memory = workspace,
    weights = weights(module, scheduled, workspace, settings.weights),
  }
end
