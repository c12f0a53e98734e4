-- The builder's loops and branches, and the variables that carry values through them.
local E = require("ir.expr")
local constants = require("ir.constants")
local errors = require("base.errors")
local list = require("base.list")
local tensor = require("ir.tensor")

local control = {}

---@type table<Node[], table<any, any>> what holds at the end of each block
local facts_after = setmetatable({}, { __mode = "k" })

---Writes into part or all of a tensor from `allocate` or `variable`. The value must not read other elements
---of that tensor than the one that it writes.
---@param self Builder
---@param output View
---@param value Value
function control.assign(self, output, value)
  self:append(self.assignment(output, value))
end

---A tensor that starts as x and may be assigned to. Views of it always see its latest contents.
---@param self Builder
---@param x View
---@return View
function control.variable(self, x)
  local variable = self:allocate(x.dtype, x.shape)
  variable.tensor.is_variable = true
  self:assign(variable, x)
  return variable
end

---Gives several variables their next values at once: any value may be a view of any of them.
---@param self Builder
---@param variables View[]
---@param values View[]
function control.update(self, variables, values)
  local changing, changes = {}, {}
  for index, variable in ipairs(variables) do
    if values[index]:key() ~= variable:key() then
      changing[variable.tensor], changes[#changes + 1] = true, index
    end
  end
  local saved = list.map(list.pick(values, changes), function(value)
    return changing[value:root()] and self:copy(value) or value
  end)
  for place, index in ipairs(changes) do
    self:assign(variables[index], saved[place])
  end
end

---@param self Builder
---@param build fun()
---@return Node[] the nodes that it added, which are kept out of the current list
function control.block(self, build)
  local outer, facts, inner = self.nodes, self.facts, {}
  self.nodes, self.facts = inner, setmetatable({}, { __index = facts })
  table.insert(self.enclosing, outer)
  local _ <close> = errors.finally(function()
    self.nodes, self.facts = table.remove(self.enclosing), facts
  end)
  build()
  facts_after[inner] = self.facts
  return inner
end

---Adds a block's nodes to the current list, which gains their checks and their symbols.
---@param self Builder
---@param nodes Node[] from `block`
function control.adopt(self, nodes)
  list.extend(self.nodes, nodes)
  list.merge(self.facts, facts_after[nodes])
end

---Adds nodes to the end of a block.
---@param self Builder
---@param nodes Node[] from `block`
---@param build fun()
function control.extend(self, nodes, build)
  list.extend(
    nodes,
    self:block(function()
      list.merge(self.facts, facts_after[nodes])
      build()
    end)
  )
end

---Runs a body `count` times. Inside it, `at(x, axis)` is x without that axis, at the iteration's position.
---`build` may give a bool variable; the loop then ends early when that is false before an iteration.
---@param self Builder
---@param count Size? without one, only the variable ends the loop
---@param build fun(at: fun(x: View, axis: integer): View): View?
function control.loop(self, count, build)
  local space, condition = { shape = { count } }, nil
  local function at(x, axis)
    assert(x.shape[axis] == count, "a loop walks a whole axis")
    return x:select(axis, 0):over(tensor.moving(x.tensor, space, { x.strides[axis] }))
  end
  local body = self:block(function()
    condition = build(at)
  end)
  assert(count or condition, "a loop has an end")
  if count ~= 0 then
    self:append({ kind = "loop", space = space, condition = condition, body = body })
  end
end

---@param self Builder
---@param condition View one bool
---@param body Node[] from `block`
---@param otherwise Node[]
function control.branch(self, condition, body, otherwise)
  self:append({ kind = "branch", condition = condition, body = body, otherwise = otherwise })
end

---Ends the run with an error status unless a condition holds.
---@param self Builder
---@param condition View one bool
---@param status string
function control.check(self, condition, status)
  if not condition:is_constant() or constants.values(condition)[1] == 0 then
    self:append({ kind = "check", condition = condition, status = status })
  end
end

---Ends the run with a status of its own if a condition holds.
---@param self Builder
---@param condition View one bool
---@param misfit string what cannot run then, and why
function control.forbid(self, condition, misfit)
  if not condition:is_constant() or constants.values(condition)[1] ~= 0 then
    self:append({ kind = "check", condition = self:map(E.bnot(condition)), misfit = misfit })
  end
end

return control
