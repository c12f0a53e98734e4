-- The types that each mode tries for a node, best first, and the climb down them.
local dtypes = require("ir.dtypes")
local errors = require("base.errors")
local list = require("base.list")
local operators = require("source.precision.operators")

local ladders = {}

---@class LadderRung
---@field input string? absent for the model's own types
---@field output string?
---@field is_scalar boolean?

---@param input string
---@param output string?
---@return LadderRung
local function vector(input, output)
  return { input = input, output = output or input }
end

---@param dtype string?
---@return LadderRung
local function scalar(dtype)
  return { input = dtype, output = dtype, is_scalar = true }
end

local OWN, SCALAR_OWN = {}, scalar()
local FLOAT32, FLOAT16, BFLOAT16 = vector("float32"), vector("float16"), vector("bfloat16")

ladders.KEEP = { OWN, FLOAT32, SCALAR_OWN }

---@type table<string, LadderRung[]> for a node that should take a type, and otherwise keep its own
ladders.TOWARDS = { float32 = { FLOAT32, OWN, SCALAR_OWN, scalar("float32") } }
for _, dtype in ipairs(dtypes.narrow_floats) do
  ladders.TOWARDS[dtype.name] = { vector(dtype.name), OWN, FLOAT32, SCALAR_OWN, scalar(dtype.name) }
end

---Ladders by the node's type in the model, with `any` for the other types.
---@alias LadderChoice table<string, LadderRung[]>

---A node takes the first that it has of: its list's ladder, its class's, and `all`.
---@class PrecisionMode
---@field white LadderChoice? makes the mode a mixed one, in which gray nodes follow their producers
---@field black_vector LadderChoice?
---@field cube LadderChoice?
---@field all LadderChoice

local KEEP, TOWARDS = { any = ladders.KEEP }, ladders.TOWARDS

---@type table<string, PrecisionMode>
ladders.MODES = {
  original = { all = KEEP },
  float32 = { all = { any = TOWARDS.float32 } }, -- no flag chooses it: it is the reference's
  float16 = { all = { any = TOWARDS.float16 } },
  float16_product_inputs = {
    cube = { any = { vector("float16", "float32"), FLOAT32, FLOAT16, scalar("float32") } },
    black_vector = { any = { FLOAT32, scalar("float32") } },
    all = { any = { FLOAT32, OWN, FLOAT16, scalar("float32") } },
  },
  mixed_float16 = { white = { any = TOWARDS.float16 }, all = KEEP },
  mixed_bfloat16 = { white = { float32 = TOWARDS.bfloat16, any = ladders.KEEP }, all = KEEP },
  mixed_hifloat8 = { white = { any = TOWARDS.hifloat8 }, all = KEEP },
  mixed_int8 = { white = KEEP, all = KEEP }, -- source/precision/int8/ takes it from here
  hifloat8_products = { cube = { any = TOWARDS.hifloat8 }, all = KEEP },
  float16_products = {
    cube = { float32 = { FLOAT16, OWN, SCALAR_OWN }, any = { OWN, FLOAT32, FLOAT16, SCALAR_OWN } },
    all = { any = { OWN, FLOAT32, FLOAT16, SCALAR_OWN } },
  },
  bfloat16_fallback = { all = { float32 = { OWN, BFLOAT16, SCALAR_OWN }, any = ladders.KEEP } },
}

---@param rung LadderRung
---@param own string
---@return string
local function describe(rung, own)
  local types = rung.input == rung.output and (rung.input or own)
    or ("%s in with %s out"):format(rung.input, rung.output)
  return rung.is_scalar and types .. " in the scalar tier" or types
end

---@param subject PlanSubject
---@param rung LadderRung
---@return boolean
local function holds(subject, rung)
  local role, abilities = subject.role, subject.abilities
  -- The table speaks of the first input and the first output, and either may be an index or a condition.
  local input = role.inputs[1] == 1 and (rung.input or role.own) or nil
  local output = role.outputs[1] == 1 and (rung.output or role.own) or nil
  if rung.is_scalar or not (input or output) then
    input, output = rung.input or role.own, nil
  end
  return operators.has_form(rung.is_scalar and abilities.scalar or abilities.vector, input, output)
end

---@param subject PlanSubject
---@param ladder LadderRung[]
---@return LadderRung? rung the first that the operator has
---@return string? fallback why that is not the ladder's first
function ladders.climb(subject, ladder)
  local own = subject.role.own --[[@as string]]
  local rung = list.find(ladder, function(candidate)
    return holds(subject, candidate)
  end)
  if not rung or rung == ladder[1] then
    return rung
  end
  local wanted = describe(ladder[1], own)
  return rung,
    ("no vector form for %s (%s), so %s"):format(wanted, subject.abilities.place, describe(rung, own))
end

---@param subject PlanSubject
---@param ladder LadderRung[] of which the operator has no rung
---@param reason string why the node has that ladder
function ladders.refuse(subject, ladder, reason)
  local node = subject.facts.node
  local tried = list.unique(list.map(ladder, function(rung)
    return describe(rung, subject.role.own --[[@as string]])
  end))
  errors.input(
    "node %q (%s): %s leaves it none of the forms that it may take (%s): %s; "
      .. "add one there, choose another mode, or give the node a type with --node_dtypes",
    node.name,
    node.op,
    subject.abilities.place,
    reason,
    table.concat(tried, ", ")
  )
end

return ladders
