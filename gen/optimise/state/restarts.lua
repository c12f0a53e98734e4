-- A merged decoder has an If, of which one branch appends to the state and the other starts it afresh. The
-- fresh rows replace the old ones, so they wait in a temporary until nothing can fail any more.
local Builder = require("ir.builder")
local E = require("ir.expr")
local S = require("ir.size")
local copies = require("optimise.state.copies")
local graph = require("ir.graph")
local list = require("base.list")
local tensor = require("ir.tensor")
local view = require("ir.view")

local restarts = {}

---@class Restart
---@field state State
---@field branch Node
---@field growing Node that writes the If's result in the branch that appends
---@field fresh Node that writes it in the other
---@field is_in_body boolean whether the first branch appends
---@field rows View the fresh ones, in their temporary
---@field edit Edit that sends them there, and drops the copy to the output

---@param source View?
---@return boolean?
local function is_dense(source)
  return source and source:is_contiguous() and source.offset == 0
end

---@param entry Entry
---@param uses Uses
---@param sides Node[] that write one tensor
---@return Node? the entry's own If, of a settled condition, that has one of them in each branch
local function fork_of(entry, uses, sides)
  local branch = #sides == 2 and uses.owner[uses.block[sides[1]]]
  if not (branch and branch.condition and uses.block[branch] == entry.nodes) then
    return nil
  end
  local is_fork = uses.block[sides[1]] == branch.body and uses.block[sides[2]] == branch.otherwise
  return is_fork and not branch.condition:root().is_variable and branch or nil
end

---@param entry Entry
---@param uses Uses
---@param state State
---@param carries table<Tensor, boolean>
---@return Restart?
function restarts.find(entry, uses, state, carries)
  local ends = copies.writers(uses, state.output.view.tensor)
  local result = #ends == 1 and is_dense(ends[1].output) and graph.copied(ends[1])
  if not (result and is_dense(result) and uses:reader_count(result.tensor) == 1) then
    return nil
  end
  local sides = copies.writers(uses, result.tensor)
  local branch = fork_of(entry, uses, sides)
  local are_rows = list.all(sides, function(side)
    local shape = side.output.shape
    return side.kind == "map" and is_dense(side.output) and #shape == #state.room and not S.has_extent(shape)
  end)
  local growing = list.find(sides, function(side)
    return graph.copied(side) and carries[side.expr.view:root()]
  end)
  if not (branch and are_rows and growing) then
    return nil
  end
  local fresh = list.without(sides, { growing })[1]
  local waiting = tensor.replacing(result.tensor, "temporary", result.dtype, fresh.output:count())
  local rows = view.dense(waiting, fresh.output.shape)
  return {
    state = state,
    branch = branch,
    growing = growing,
    fresh = fresh,
    is_in_body = growing == sides[1],
    rows = rows,
    edit = { [fresh] = { list.changed(fresh, { output = rows }) }, [ends[1]] = {} },
  }
end

---Ends the entry with the copies of the fresh rows.
---@param entry Entry
---@param found Restart[] whose states are in place
function restarts.finish(entry, found)
  local b = Builder.new()
  local groups = list.grouped(found, function(each)
    return each.is_in_body and each.branch.body or each.branch.otherwise
  end)
  for _, group in ipairs(groups) do
    local first = group[1]
    b.source = first.branch.sources[1]
    local nodes = b:block(function()
      local condition = first.branch.condition --[[@as View]]
      local body = b:block(function()
        for _, each in ipairs(group) do
          local rows, stored = each.rows, each.state.output.view
          b:assign(view.new(stored.tensor, rows.shape, stored.strides, 0), rows)
        end
      end)
      b:branch(first.is_in_body and b:map(E.bnot(condition)) or condition, body, {})
    end)
    entry.nodes = list.join(entry.nodes, nodes)
  end
end

return restarts
