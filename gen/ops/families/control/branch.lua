-- If. A shape is the same in each branch unless it has run-time extents.
local E = require("ir.expr")
local bodies = require("ops.bodies")
local common = require("ops.common")
local cuts = require("ops.cuts")
local errors = require("base.errors")
local extents = require("ops.extents")
local list = require("base.list")
local registry = require("ops.registry")

local define = registry.family("Control flow")

local BRANCHES = { "then_branch", "else_branch" }

---Has each branch leave its value in one new tensor, and the sizes that differ in variables.
---@param b Builder
---@param blocks Node[][]
---@param values View[] one for each block
---@return View
local function merged(b, blocks, values)
  local sizes = list.map(extents.of(values[1]), function(size, axis)
    local other = extents.of(values[2])[axis]
    local high = math.max(size.high, other.high)
    return extents.same(size, other) and extents.at_most(size, other.high)
      or { low = 0, high = cuts.bound(b, high), value = b:allocate("int64", {}) }
  end)
  local result = b:allocate(values[1].dtype, extents.bounds(sizes))
  for side, value in ipairs(values) do
    local stores = b:block(function()
      local part = result
      for axis, own in ipairs(extents.of(value)) do
        if not extents.same(own, sizes[axis]) then
          local size =
            cuts.within(b, extents.value(own), sizes[axis].high, math.max(own.high, sizes[axis].high))
          b:assign(sizes[axis].value, extents.value(size))
        end
        part = part:slice(axis, 0, math.min(own.high, sizes[axis].high))
      end
      b:assign(part, extents.resized(b, value, part.shape))
    end)
    list.extend(blocks[side], stores)
  end
  -- Neither branch writes a result whose bounds come from different ones, each of them empty.
  local is_unwritten = values[1]:count() + values[2]:count() == 0
  return extents.attach(b, is_unwritten and b:fill(result.dtype, result.shape, 0) or result, sizes)
end

---@param b Builder
---@param node Call
---@return Node[][] blocks
---@return View[][] values
---@return table<integer, UserError> misfits of at most one branch, which then has no values
local function lower_branches(b, node)
  local blocks, values, misfits = {}, {}, {}
  for side, name in ipairs(BRANCHES) do
    values[side], blocks[side], misfits[side] = bodies.attempt(b, function()
      return node.subgraph(node[name], {})
    end)
    if misfits[side] and not misfits[side].is_misfit then
      error(misfits[side], 0)
    end
  end
  if misfits[1] and misfits[2] then
    errors.misfit("neither branch can run: %s; and %s", bodies.reason(misfits[1]), misfits[2].message)
  end
  return blocks, values, misfits
end

define("If", "control", {
  inputs = "B",
  attributes = { then_branch = registry.required("graph"), else_branch = registry.required("graph") },
  sets_types = true,
  note = "Branches of different shapes need a constant condition or run-time extents. "
    .. "If one branch does not fit its shapes or has a constant index out of range, a run that takes it "
    .. "ends with an [error status](embedding.md).",
  lower = function(b, node, condition)
    bodies.check_signature(node.then_branch, "then_branch", 0, node.output_count)
    bodies.check_signature(node.else_branch, "else_branch", 0, node.output_count)
    if condition:is_constant() then
      return table.unpack(
        node.subgraph(bodies.known(condition, "condition") ~= 0 and node.then_branch or node.else_branch, {})
      )
    end
    condition = common.scalar(condition, "condition")
    local blocks, values, misfits = lower_branches(b, node)
    for side, name in ipairs(BRANCHES) do
      if misfits[side] then
        bodies.forbid(b, side == 1 and condition or b:map(E.bnot(condition)), name, misfits[side])
        list.extend(b.nodes, blocks[3 - side])
        return table.unpack(values[3 - side])
      end
    end
    local results = list.map(values[1], function(first, index)
      local second = values[2][index]
      local may_differ = first.extents or second.extents or cuts.are_allowed(b)
      local is_alike = #first.shape == #second.shape and first.dtype == second.dtype
      local one, other = bodies.describe(first), bodies.describe(second)
      if one ~= other and not (may_differ and is_alike) then
        local differs = "output %d is %s in one branch and %s in the other; make them alike"
        local kind = is_alike and "runtime_extents" or "value"
        errors.blocker(kind, condition.tensor.name, differs, index - 1, one, other)
      end
      return merged(b, blocks, { first, second })
    end)
    b:branch(condition, blocks[1], blocks[2])
    return table.unpack(results)
  end,
})
