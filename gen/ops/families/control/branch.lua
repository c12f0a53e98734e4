-- If. A size that differs between its branches is chosen by the run.
local E = require("ir.expr")
local S = require("ir.size")
local bodies = require("ops.bodies")
local common = require("ops.common")
local containers = require("ops.containers")
local cuts = require("ops.cuts")
local errors = require("base.errors")
local knowledge = require("ir.builder.knowledge")
local list = require("base.list")
local registry = require("ops.registry")
local view = require("ir.view")

local define = registry.family("Control flow")

local BRANCHES = { "then_branch", "else_branch" }

---An axis whose size each branch stores.
---@alias Fork { cut: Cut, value: View, low: integer, extent: Size? }

---@class Merger
---@field blocks Node[][] one for each branch
---@field test Test? the condition, if it follows from sizes
---@field forks table<string, Fork> by the two sizes, so that outputs which are equally long stay so

---@param b Builder
---@param merger Merger
---@param first Size
---@param second Size
---@return Fork
local function fork_of(b, merger, first, second)
  local key = S.key(first) .. " " .. S.key(second)
  if not merger.forks[key] then
    local cut, value = cuts.new(b, math.max(S.high(first), S.high(second))), b:allocate("int64", {})
    for side, own in ipairs({ first, second }) do
      b:extend(merger.blocks[side], function()
        b:require(S.at_most(own, cut.bound), "EXTENT_EXCEEDED")
        b:assign(value, own)
      end)
    end
    local low = math.max(math.min(S.low(first), S.low(second), cut.bound), 0)
    merger.forks[key] = { cut = cut, value = value, low = low }
  end
  return merger.forks[key]
end

---Has each branch leave its value in one new tensor, without gaps.
---@param b Builder
---@param merger Merger
---@param values View[] one for each branch
---@return fun(): View the result, for after the branches
local function merged(b, merger, values)
  local forks = {}
  local shape = list.map(values[1].shape, function(first, axis)
    local second = values[2].shape[axis]
    if b:are_at_hand({ first, second }) and (first == second or merger.test) then
      return first == second and first or cuts.bounded(b, S.choose(merger.test, first, second))
    end
    forks[axis] = fork_of(b, merger, first, second)
    return forks[axis].cut.bound
  end)
  local shapes = list.map(values, function(value)
    return list.map(value.shape, function(size, axis)
      return S.least(size, S.high(shape[axis]))
    end)
  end)
  local room = math.max(S.high(list.product(shapes[1])), S.high(list.product(shapes[2])))
  local is_alike = not next(forks) and list.equal(shapes[1], shapes[2])
  local result = b:allocate(values[1].dtype, is_alike and shape or { room }).tensor
  for side, value in ipairs(values) do
    b:extend(merger.blocks[side], function()
      b:assign(
        view.dense(result, shapes[side]),
        view.new(value.tensor, shapes[side], value.strides, value.offset)
      )
    end)
  end
  return function()
    for axis = 1, #shape do
      local fork = forks[axis]
      if fork then
        fork.extent = fork.extent or cuts.extent(b, fork.cut, fork.value, fork.low)
        shape[axis] = fork.extent
      end
    end
    -- Neither branch writes a result that is empty in both.
    return room == 0 and b:fill(result.dtype, shape, 0) or view.dense(result, shape)
  end
end

---@param results (fun(): View)[]
---@return View[]
local function settled(results)
  return list.map(results, function(result)
    return result()
  end)
end

---@param sequence Container
---@return View[] its runs, with one element each if their number is fixed
local function single_runs(sequence)
  local elements = containers.elements(sequence)
  return elements and containers.sequence(elements).runs or sequence.runs
end

---Like `merged`, for values of any kind.
---@param b Builder
---@param merger Merger
---@param first View
---@param second View
---@return (fun(): View)? nil if they are too different
local function merged_values(b, merger, first, second)
  local one, other = containers.of(first), containers.of(second)
  if #first.shape ~= #second.shape or first.dtype ~= second.dtype then
    return nil
  elseif not (one and other) then
    return merged(b, merger, { first, second })
  end
  local runs, others = one.runs, other.runs
  if one.shape[1] == other.shape[1] and not list.equal(containers.counts(one), containers.counts(other)) then
    runs, others = single_runs(one), single_runs(other)
  end
  if #runs ~= #others or one.earlier ~= other.earlier then
    return nil
  end
  local results = {}
  for index, run in ipairs(runs) do
    local function unchanged()
      return run
    end
    results[index] = run == others[index] and unchanged or merged_values(b, merger, run, others[index])
    if not results[index] then
      return nil
    end
  end
  return function()
    return containers.new(one.dtype, settled(results), one.earlier)
  end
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
  note = "The branches may give different sizes, but not different ranks unless the condition is a constant. "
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
        b:adopt(blocks[3 - side])
        return table.unpack(values[3 - side])
      end
    end
    local test = knowledge.follows_sizes(condition) and b:sizes_in(condition)[1]
    local merger =
      { blocks = blocks, forks = {}, test = test and cuts.is_derived(b, test) and S.test(test) or nil }
    local results = list.map(values[1], function(first, index)
      local second = values[2][index]
      local differs = "output %d is %s in one branch and %s in the other; make them alike"
      return merged_values(b, merger, first, second)
        or errors.blocker(
          "value",
          condition.tensor.name,
          differs,
          index - 1,
          bodies.describe(first),
          bodies.describe(second)
        )
    end)
    b:branch(condition, blocks[1], blocks[2])
    return table.unpack(settled(results))
  end,
})
