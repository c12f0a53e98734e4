-- How the files that ATC reads name a node and its operator.

local dtypes = require("ir.dtypes")
local errors = require("base.errors")
local list = require("base.list")
local node_rules = require("options.aliases.node_rules")
local operator_names = require("options.aliases.operator_names")
local user_file = require("base.text.user_file")

local spelling = {}

local CONVOLUTIONS = { [4] = "Conv2D", [5] = "Conv3D" }

---@param op string
---@param facts NodeFacts
---@return string name for a mixlist
function spelling.operator(op, facts)
  if op == "Conv" then
    return CONVOLUTIONS[#facts.inputs[1].shape] or op
  elseif op == "MatMul" then
    return math.max(#facts.inputs[1].shape, #facts.inputs[2].shape) > 2 and "BatchMatMulV2" or "MatMulV2"
  end
  return operator_names.versioned[op] or operator_names.usual[op] or op
end

---@param lines string[]
---@return NodeRule[] as a build would read them from a file
function spelling.rules(lines)
  return node_rules.parse_customized(
    user_file.new("fix", table.concat(lines, "\n")),
    list.names(dtypes.arithmetic)
  )
end

---@param name string
---@return boolean whether a rule for that node would be read back as one, and leave the next line alone
function spelling.fits_a_rule(name)
  local types = "::InputDtype:float32,OutputDtype:float32"
  local rules =
    errors.quietly(errors.attempt, spelling.rules, { name .. types, ("x"):rep(#name + 1) .. types })
  return rules ~= nil
    and #rules == 2
    and rules[1].text == name
    and not rules[1].is_type
    and errors.plain(name) == name
end

return spelling
