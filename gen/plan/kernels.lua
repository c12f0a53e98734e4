-- Gives each node its kernel for each target, and puts the calls in order.
local S = require("ir.size")
local bands = require("kernels.bands")
local graph = require("ir.graph")
local layer_bands = require("kernels.bands.layer_bands")
local list = require("base.list")
local pixels = require("kernels.pixels")
local tied = require("plan.tied")
local twins = require("kernels.twins")

---@type table<string, fun(node: Node, choices: Choices, target: Target): Kernel>
local families = {
  map = require("kernels.maps.map"),
  reduce = require("kernels.reductions.reduce"),
  scan = require("kernels.reductions.scan"),
  sort = require("kernels.selection.sort"),
  scatter = require("kernels.maps.scatter"),
  find = require("kernels.selection.find"),
  suppress = require("kernels.selection.suppress"),
  group = require("kernels.selection.group"),
  forest = require("kernels.selection.forest"),
  resize = require("kernels.images.resize"),
  enlarge = require("kernels.images.enlarge"),
  probe = require("kernels.reductions.probe").kernel,
  window = require("kernels.windows.window"),
  matmul = require("kernels.products.conv").kernel,
  attention = require("kernels.attention"),
  conv = require("kernels.products.conv").kernel,
}

---@param schedule Schedule
---@param kernel_of fun(node: Node, choices: Choices): Kernel
---@param node Node
---@return Kernel
local function add_kernel(schedule, kernel_of, node)
  local kernel
  if node.parallel then
    local parts = list.map(node.body, function(part)
      return add_kernel(schedule, kernel_of, part)
    end)
    kernel = node.by_lines and layer_bands(node, schedule.target, parts, schedule.choices[node])
      or bands.kernel(node, schedule.target, parts)
  else
    kernel = kernel_of(node, schedule.choices[node])
  end
  schedule.kernels[node] = kernel
  return kernel
end

---@param schedule Schedule
---@param kernel_of fun(node: Node, choices: Choices): Kernel
---@param nodes Node[]
---@param repeats integer
local function add_calls(schedule, kernel_of, nodes, repeats)
  for _, node in ipairs(nodes) do
    local is_call = node.output or node.parallel
    if is_call then
      schedule.calls[#schedule.calls + 1], schedule.repeats[node] = node, repeats
      add_kernel(schedule, kernel_of, node)
    end
    for _, block in ipairs(is_call and {} or graph.blocks(node)) do
      add_calls(schedule, kernel_of, block, repeats * S.high(node.space and node.space.shape[1] or 1))
    end
  end
end

-- The int64 of extents and of the indices along them is not the model's, so nobody can cast it.
local BOOKKEEPING = {
  reason = "it computes a run-time extent, or indices that follow one",
  advice = "keep the full shape and use Where",
}

---@param node Node
---@param plan NodePlan? of its origin
---@return boolean
local function keeps_books(node, plan)
  return S.has_extent(graph.sizes(node)) and not (plan and (plan.facts.inputs[1] or {}).dtype == "int64")
end

---@param program Program
---@param schedule Schedule
local function fill(program, schedule)
  local plan = twins(function(node, choices)
    return families[node.kind](node, choices, schedule.target)
  end)
  local lookups = tied.lookups(program.module, function(node)
    return plan(node, schedule.choices[node])
  end)
  local function kernel_of(node, choices)
    return pixels(node, schedule.target) or plan(lookups[node] or node, choices)
  end
  for _, entry in ipairs(program.module.entries) do
    local first_call = #schedule.calls
    add_calls(schedule, kernel_of, entry.nodes, 1)
    schedule.sequences[entry] =
      { calls = list.slice(schedule.calls, first_call + 1), first_call = first_call }
  end
  for node, kernel in pairs(schedule.kernels) do
    if
      kernel.obstacle
      and kernel.obstacle.dtype == "int64"
      and keeps_books(node, program.module.plans[node.origin])
    then
      kernel.obstacle = BOOKKEEPING
    end
  end
end

---@param program Program
return function(program)
  for _, schedule in ipairs(program.schedules) do
    fill(program, schedule)
  end
end
