-- Keeps a state that only grows in one copy, with strides at its bounds. The tensors that join its old rows
-- and its new ones become views of that copy, so only the new rows are written. They lie beyond the state's
-- length, which a failed run leaves alone.
local E = require("ir.expr")
local S = require("ir.size")
local Uses = require("optimise.uses")
local compose = require("optimise.fusion.compose")
local copies = require("optimise.state.copies")
local graph = require("ir.graph")
local list = require("base.list")
local place = require("optimise.fusion.place")
local restarts = require("optimise.state.restarts")
local tensor = require("ir.tensor")
local view = require("ir.view")

---Where a tensor's elements go.
---@alias Home { dense: View, place: View }

---@class Appending
---@field uses Uses
---@field nodes Node[] the entry's own, or those of the branch that appends
---@field input Tensor
---@field carries table<Tensor, boolean>
---@field homes table<Tensor, Home>
---@field housed Tensor[] those that have one
---@field edit Edit
---@field elsewhere Node[] that write the same result in a branch that does not append
---@field kept Size how many old elements stay where they are
---@field added Size how many new ones are written
local Appending = {}
Appending.__index = Appending

---@param whole View that covers its tensor
---@param target View of the same shape
---@return Home
local function new_home(whole, target)
  local order = whole:memory_order()
  whole, target = whole:permute(order), target:permute(order)
  local shape = view.merged_shape({ whole, target })
  return { dense = assert(whole:try_reshape(shape)), place = assert(target:try_reshape(shape)) }
end

---@param source View
---@param home Home of its tensor
---@return View?
local function at_home(source, home)
  local follow = source.tensor == home.dense.tensor and compose.through(source, home.dense)
  return follow and follow(home.place) or nil
end

---@param whole View
---@param target View
function Appending:house(whole, target)
  self.homes[whole.tensor] = new_home(whole, target)
  table.insert(self.housed, whole.tensor)
end

---@param read View
---@param dtype string that it is copied to
---@return View? its place in the old state, if it is only that, or a plain copy of it
function Appending:in_old_state(read, dtype)
  if read.tensor == self.input then
    return at_home(read, self.homes[self.input])
  end
  local writers = copies.writers(self.uses, read.tensor)
  local source = #writers == 1 and writers[1].output:covers_tensor() and graph.copied(writers[1])
  local rounds_alike = read.dtype == dtype or read.dtype == self.input.dtype or read.dtype == "float32"
  local old = source and rounds_alike and self.carries[read.tensor] and self:in_old_state(source, dtype)
  return old and at_home(read, new_home(writers[1].output, old)) or nil
end

---@param subject Tensor that has its home
---@return boolean whether its old rows are in their places already
function Appending:trace(subject)
  if subject.is_variable and not subject.drops_padding then
    return false
  end
  for _, writer in ipairs(list.without(copies.writers(self.uses, subject), self.elsewhere)) do
    local target, read = at_home(writer.output, self.homes[subject]), graph.copied(writer)
    local old = read and self:in_old_state(read, subject.dtype)
    if not target or writer.kind ~= "map" then
      return false
    elseif self.uses.block[writer] ~= self.nodes then
      if not subject.drops_padding or self.uses:reader_count(self.input) > 1 then
        return false
      end
    elseif old and old:over(target.tensor):key() == target:key() then
      self.kept, self.edit[writer] = self.kept + target:count(), {}
    elseif read and not old and self.carries[read.tensor] then
      local rounds = subject.dtype ~= read.dtype and subject.dtype ~= "float32"
      if rounds or self.homes[read.tensor] or not read:covers_tensor() then
        return false
      end
      self:house(read, target)
      self.edit[writer] = {}
      if not self:trace(read.tensor) then
        return false
      end
    else
      self.added = self.added + target:count()
    end
  end
  return true
end

---@param node Node
---@return Node? the same work on the tensors in their homes
function Appending:moved(node)
  local fits = true
  local result = graph.map_views(node, function(source)
    local home = self.homes[source:root()]
    local target = home and not place.needs_dense(node, source:root()) and at_home(source, home)
    fits = fits and (not home or target and true or false)
    return target or source
  end)
  local dtype = node.output and node.output.dtype
  if fits and node.output and dtype ~= result.output.dtype and dtype ~= "float32" then
    result.expr = E.cast(result.expr, dtype) -- which its store did
  end
  return fits and result or nil
end

---@return boolean whether every node can work with the new strides
function Appending:move_all()
  for _, subject in ipairs(self.housed) do
    for _, sets in ipairs({ self.uses.writers, self.uses.readers }) do
      for node in pairs((sets[subject] or {}).nodes or {}) do
        self.edit[node] = self.edit[node] or { self:moved(node) or false }
        if self.edit[node][1] == false then
          return false
        end
      end
    end
  end
  return true
end

---@param before Size[]
---@param after Size[]
---@return boolean whether at most one axis changes, and that never shrinks
local function may_grow(before, after)
  local changing = list.filter(list.range(1, #before), function(axis)
    return before[axis] ~= after[axis]
  end)
  return not changing[1] or #changing == 1 and S.never_exceeds(before[changing[1]], after[changing[1]])
end

---The old state keeps a tensor of its own in the same memory, since no run writes what that one reads.
---@param port Port
---@param room integer[]
---@return View
local function in_room(port, room)
  local old = port.view.tensor
  local owner = tensor.replacing(old, old.role, old.dtype, tensor.checked_size(old.dtype, room))
  owner.value = nil
  return view.new(owner, port.view.shape, view.dense(owner, room).strides, 0)
end

---@param entry Entry
---@param uses Uses
---@param state State
---@return Restart? that is still to be finished
local function append(entry, uses, state)
  local carries, before = copies.carriers(uses, state), state.input.view.shape
  local restart = not list.equal(before, state.output.view.shape)
    and restarts.find(entry, uses, state, carries)
  local result = restart and restart.growing.output or state.output.view
  if not may_grow(before, result.shape) then
    return nil
  end
  local old, new = in_room(state.input, state.room), in_room(state.output, state.room)
  local grown = view.new(new.tensor, result.shape, new.strides, 0)
  local self = setmetatable({ uses = uses, input = state.input.view.tensor, carries = carries }, Appending)
  self.nodes = restart and uses.block[restart.growing] or entry.nodes
  self.elsewhere = restart and { restart.fresh } or {}
  self.homes, self.housed, self.edit, self.kept, self.added = {}, {}, restart and restart.edit or {}, 0, 0
  self:house(state.input.view, old)
  self:house(result, old:count() == grown:count() and old or grown)
  local is_appended = self:trace(result.tensor)
    and self.kept == old:count()
    and self.kept + self.added == grown:count()
  if not (is_appended and self:move_all()) then
    return nil
  end
  uses:edit(self.edit)
  new.tensor.is_overwritten = (restart or list.find_by(self.housed, "drops_padding", true)) and true
  state.input.view, state.output.view, state.is_in_place = old, new, true
  return restart or nil
end

local appending = {}

---Gives a state that an entry only reads or only writes the strides of the entry that appends to it.
---@param entry Entry
---@param state State
function appending.follow(entry, state)
  local port, uses = state.port, Uses.of(entry)
  local dense, stored = port.view, in_room(port, state.room)
  local self = setmetatable({ uses = uses, homes = {}, housed = {}, edit = {} }, Appending)
  self:house(dense, stored)
  if self:move_all() then
    uses:edit(self.edit)
    uses:write_back()
  else
    local from, to = state.input and stored or dense, state.input and dense or stored
    local copy = { kind = "map", sources = {}, output = to, expr = E.load(from) }
    dense.tensor.role = "temporary"
    table.insert(entry.nodes, state.input and 1 or #entry.nodes + 1, copy)
  end
  port.view, state.is_in_place = stored, true
end

---@param entry Entry
function appending.pass(entry)
  if not entry.states[1] then
    return
  end
  local uses, unfinished = Uses.of(entry), {}
  for _, state in ipairs(entry.states) do
    if state.input and state.output and S.high(state.input.view:count()) > 0 then
      unfinished[#unfinished + 1] = append(entry, uses, state)
    end
  end
  uses:write_back()
  restarts.finish(entry, unfinished)
end

return appending
