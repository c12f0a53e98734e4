-- The pass that quantises a float model. It makes the precision plan early, on the graph as the user knows
-- it, because its stand-ins have to go through the pass that finds integer kernels.
local annotate = require("source.annotate")
local errors = require("base.errors")
local grids = require("source.precision.int8.grids")
local insert = require("source.precision.int8.insert")
local list = require("base.list")
local plan_as_written = require("source.precision.as_written")
local registry = require("ops.registry")
local steps = require("source.precision.int8.steps")

---@class Int8Plan
---@field plans table<SourceNode, NodePlan>
---@field users SourceNode[]
---@field steps table<SourceNode, Int8Step>
---@field layers table<SourceNode, table> for `steps.find`

---Refuses a rule's int8 for a tensor that cannot take it.
---@param plan NodePlan
---@param step Int8Step?
local function check_rule(plan, step)
  for _, side in ipairs({ "inputs", "outputs" }) do
    for _, place in ipairs(list.sorted_keys(plan.ruled[side])) do
      local value = plan.facts[side][place]
      local is_data = step and list.index_of(step.role[side], place) and value.dtype == "float32"
      local is_weights = step and step.layer and step.layer.place == place
      if plan.ruled[side][place] == "int8" and not (is_data and (is_weights or not value.is_constant)) then
        errors.input(
          "%s: %s %d of node %q (%s) cannot be int8, which is for the main graph's float32 data and the "
            .. "finite weights of products and tables; leave the slot empty",
          plan.ruled.place,
          side:sub(1, -2),
          place - 1,
          plan.facts.node.name,
          plan.facts.node.op
        )
      end
    end
  end
end

---@param plan NodePlan
---@param step Int8Step
local function report(plan, step)
  local reads = not step.is_int8
    and (step.layer and "reads int8 weights" or next(step.reads) and "reads int8")
  plan.step, plan.dtype = step, step.is_int8 and "int8" or plan.dtype
  plan.reason = table.concat(
    list.join({ plan.reason }, { not step.is_int8 and step.obstacle or nil }, { reads or nil }),
    "; "
  )
end

---@param typed TypedGraph
---@return TypedGraph
return function(typed)
  local precision = typed.settings.precision
  if not precision.calibration then
    return precision.mode ~= "mixed_int8" and typed
      or errors.input(
        "mixed_int8 needs the ranges of the model's tensors; "
          .. "give --calibration FILE, which `ingot tune --to int8` makes from samples"
      )
  end
  if list.find_by(typed.source.nodes, "domain", registry.TFLITE) then
    errors.input("ingot does not quantise a TFLite file; make an int8 one with TFLite's converter")
  end
  grids.check(precision.calibration, typed)
  local plans, users = plan_as_written(typed)
  local int8 = { plans = plans, users = users, layers = {} }
  int8.steps = steps.find(typed, plans, int8.layers)
  local is_used = false
  for _, node in ipairs(users) do
    local plan, step = plans[node], int8.steps[node]
    if plan.ruled then
      check_rule(plan, step)
    end
    if step then
      report(plan, step)
      is_used = is_used or steps.changes(step)
    end
  end
  if not is_used and precision.mode == "mixed_int8" then
    errors.warning("nothing becomes int8; `ingot inspect` says why for each node")
  end
  typed = list.changed(typed, { int8 = int8 })
  return precision.emulates_int8 and typed or annotate.again(insert(typed, plans, int8.steps))
end
