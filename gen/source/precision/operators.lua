-- The table of operator by dtype by tier and each operator's list, as built in and as --operator_dtypes
-- overlays them. It is the same on every target.
local errors = require("base.errors")
local list = require("base.list")
local names = require("source.precision.names")
local roles = require("source.precision.roles")
local wording = require("base.wording")

local operators = {}

---The types of an operator's first input and first output. An absent one is not a float, or may be any.
---@class OperatorForm
---@field input string?
---@field output string?

---@class OperatorAbilities
---@field is_cube boolean
---@field vector OperatorForm[]
---@field scalar OperatorForm[]
---@field place string where the forms come from
---@field list "black"|"white"|"gray"
---@field list_place string

local BUILT_IN = "built in"

---@param inputs string[]
---@param outputs string[]? in step with them; by default a float gives its own type
---@return OperatorForm[]
local function forms(inputs, outputs)
  return list.map(inputs, function(input, index)
    return { input = input, output = outputs and outputs[index] or roles.is_float(input) and input or nil }
  end)
end

local VECTOR_FORMS = forms(roles.FLOATS)
local CUBE_FORMS = list.join(VECTOR_FORMS, forms({ "float16" }, { "float32" }))
local SCALAR_FORMS = forms({ "float32", "float16", "bfloat16" })

---@class OperatorTable
---@field entries table<string, OpInfo[]> by kind, in the file's order
local OperatorTable = {}
OperatorTable.__index = OperatorTable

---@param entry OpInfo
---@return string? what it says of the vector tier
local function vector_summary(entry)
  local inputs = entry.inputs or entry.outputs
  return inputs and list.show(inputs) .. list.show(entry.outputs or inputs)
end

---@param a OpInfo
---@param b OpInfo
---@return boolean?
local function disagree(a, b)
  return a.list and b.list and a.list ~= b.list
    or a.scalar and b.scalar and not list.equal(a.scalar, b.scalar)
    or vector_summary(a) and vector_summary(b) and vector_summary(a) ~= vector_summary(b)
end

---A chip's file names far more operators than a model has, so idle entries get one notice between them.
---@param operator_dtypes OpInfo[]
---@param present table<string, any> the set of the kinds of the model's nodes
---@return OperatorTable
function operators.new(operator_dtypes, present)
  local entries, unknown = {}, {}
  for _, entry in ipairs(operator_dtypes) do
    local kind = names.kind(entry.text)
    if not kind then
      unknown[#unknown + 1] = entry
    elseif present[kind] then
      local earlier = list.find(entries[kind] or {}, function(other)
        return disagree(other, entry)
      end)
      if earlier then
        errors.warning(
          "%s: %q names the same operator as %q (%s), which decides where they disagree",
          entry.place,
          entry.text,
          earlier.text,
          earlier.place
        )
      end
      list.append_at(entries, kind, entry)
    end
  end
  if #unknown == 1 then
    names.report_unmatched(unknown[1])
  elseif #unknown > 1 then
    local texts = wording.names(list.field(unknown, "text"))
    errors.warning("%s: entries for unknown operators have no effect: %s", unknown[1].place, texts)
  elseif operator_dtypes[1] and not next(entries) then
    errors.warning(
      "%s: no entry of --operator_dtypes matches a node of the model, so it has no effect",
      operator_dtypes[1].place
    )
  end
  return setmetatable({ entries = entries }, OperatorTable)
end

---@param abilities OperatorAbilities
---@param entry OpInfo
local function overlay(abilities, entry)
  local inputs = entry.inputs or entry.outputs
  if inputs then
    abilities.vector, abilities.place = forms(inputs, entry.outputs), entry.place
  end
  if entry.scalar then
    abilities.scalar, abilities.place = forms(entry.scalar), entry.place
  end
  if entry.list then
    abilities.list, abilities.list_place = entry.list, entry.place
  end
end

---@param operator Operator
---@param kinds string[] of one of its nodes
---@return OperatorAbilities
function OperatorTable:abilities(operator, kinds)
  local is_cube = operator.class == "product"
  local abilities = {
    is_cube = is_cube,
    vector = is_cube and CUBE_FORMS or VECTOR_FORMS,
    scalar = SCALAR_FORMS,
    place = BUILT_IN,
    list = operator.precision,
    list_place = BUILT_IN,
  }
  for _, kind in ipairs(kinds) do
    for _, entry in ipairs(list.reversed(self.entries[kind] or {})) do
      overlay(abilities, entry)
    end
  end
  return abilities
end

---@param abilities OperatorAbilities
---@return boolean whether --operator_dtypes leaves the operator an int8 form, if it has one
function operators.allows_int8(abilities)
  local tier = abilities.vector
  return tier == VECTOR_FORMS or tier == CUBE_FORMS or operators.has_form(tier, "int8")
end

---@param tier OperatorForm[]
---@param input string?
---@param output string?
---@return boolean
function operators.has_form(tier, input, output)
  return list.find(tier, function(form)
    return (not input or form.input == input) and (not output or (form.output or output) == output)
  end) ~= nil
end

return operators
