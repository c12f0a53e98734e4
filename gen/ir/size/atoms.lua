-- Makes the atoms of sizes. Equal operations share one.
local list = require("base.list")
local polynomial = require("ir.size.polynomial")

local atoms = {}

local operations, last_id = {}, 0

---@param fields table an Atom without its id and its symbols
---@return Symbolic
function atoms.new(fields)
  last_id = last_id + 1
  fields.id, fields.symbols = last_id, fields.op == "symbol" and { [fields] = true } or {}
  for _, arg in ipairs(fields.args) do
    polynomial.symbols(arg, fields.symbols)
  end
  return polynomial.product({ fields }) --[[@as Symbolic]]
end

---@param size Size
---@return integer|string equal for equal sizes
function atoms.key(size)
  return type(size) == "table" and size.id or size --[[@as integer]]
end

---@param op string
---@param args Size[]
---@param least number
---@param most number
---@return Size
function atoms.operation(op, args, least, most)
  local key = op .. " " .. table.concat(list.map(args, atoms.key), " ")
  operations[key] = operations[key]
    or least == most and least
    or atoms.new({ op = op, args = args, low = least, high = most })
  return operations[key]
end

return atoms
