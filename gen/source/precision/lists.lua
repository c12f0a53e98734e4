-- Applies the edits of --precision_lists to the black, white and gray lists.
local errors = require("base.errors")
local list = require("base.list")
local names = require("source.precision.names")

local lists = {}

---All the edits to one operator, however they spell it.
---@class OperatorEdits
---@field all MixlistEdit[]
---@field add table<string, MixlistEdit> by list
---@field remove table<string, MixlistEdit>
---@field found_on table<string, true> the lists that its nodes were on
---@field has_float_node boolean? a mode can retype one of its nodes

---@class Mixlist
---@field by_kind table<string, OperatorEdits>
---@field in_order OperatorEdits[]
local Mixlist = {}
Mixlist.__index = Mixlist

---@param edits OperatorEdits
---@return string? what is wrong with them, and the remedy
local function contradiction(edits)
  local add, remove = edits.add, edits.remove
  local added = list.sorted_keys(add)
  if #added > 1 then
    return "it can be on only one list; add it to one"
  elseif remove[added[1]] then
    return "it cannot both join and leave a list; keep one of the two"
  elseif remove.black and remove.white then
    return "it can have been on only one list; remove it from that one"
  elseif remove.gray and not added[1] then
    return "that leaves it on no list; add it to black-list or white-list instead"
  end
  return nil
end

---@param edit MixlistEdit
---@return string
local function describe(edit)
  local verb = edit.action == "add" and "added to" or "removed from"
  return ("%s is %s %s-list (%s)"):format(errors.quote(edit.text), verb, edit.list, edit.place)
end

---@param mixlist MixlistEdit[]
---@return Mixlist
function lists.new(mixlist)
  local by_kind, in_order = {}, {}
  for _, edit in ipairs(mixlist) do
    local kind = names.kind(edit.text) or edit.text:lower()
    local edits = by_kind[kind]
    if not edits then
      edits = { all = {}, add = {}, remove = {}, found_on = {} }
      by_kind[kind], in_order[#in_order + 1] = edits, edits
    end
    if not edits[edit.action][edit.list] then
      edits[edit.action][edit.list] = edit
      table.insert(edits.all, edit)
    end
  end
  for _, edits in ipairs(in_order) do
    local problem = contradiction(edits)
    if problem then
      errors.input("operator %s: %s", table.concat(list.map(edits.all, describe), " and "), problem)
    end
  end
  return setmetatable({ by_kind = by_kind, in_order = in_order }, Mixlist)
end

---Moves a node to the list that the edits give it.
---@param subject PlanSubject
function Mixlist:apply(subject)
  local abilities = subject.abilities
  local unedited = abilities.list
  for _, kind in ipairs(subject.kinds) do
    local edits = self.by_kind[kind]
    if edits then
      edits.found_on[unedited], edits.found_on[abilities.list] = true, true
      edits.has_float_node = edits.has_float_node or not subject.role.exemption
      local addition, removal = edits.add.black or edits.add.white, edits.remove[abilities.list]
      if addition then
        abilities.list, abilities.list_place = addition.list, addition.place
      elseif removal then
        abilities.list, abilities.list_place = "gray", removal.place
      end
    end
  end
end

---@param edits OperatorEdits
---@return MixlistEdit? edit one that changed nothing
---@return string? why
local function idle_edit(edits)
  local add, removal = edits.add, edits.remove.black or edits.remove.white
  if add.white and not edits.has_float_node then
    return add.white, "its nodes are constants, casts or others that keep the model's types"
  elseif add.black or add.white then
    return nil
  elseif removal then
    local actual = table.concat(list.sorted_keys(edits.found_on), "-list and ")
    return not edits.found_on[removal.list] and removal or nil, ("it is on %s-list"):format(actual)
  end
  local home = edits.found_on.white and "white" or edits.found_on.black and "black"
  return add.gray, home and ('put it under "to-remove" of "%s-list"'):format(home) or "it is there already"
end

---Call it once every node has been through `apply`.
function Mixlist:report_idle_edits()
  for _, edits in ipairs(self.in_order) do
    if not next(edits.found_on) then
      names.report_unmatched(edits.all[1])
    else
      local edit, why = idle_edit(edits)
      if edit then
        errors.warning("operator %s, which changes nothing: %s", describe(edit), why)
      end
    end
  end
end

return lists
