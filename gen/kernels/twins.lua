-- Gives nodes that do the same work on other tensors the kernel of the first of them, which is planned once.
-- A kernel depends on its node's fields and choices, and of a tensor only on what `describe` says.
local E = require("ir.expr")
local Kernel = require("kernels.kernel")
local S = require("ir.size")
local list = require("base.list")
local packing = require("kernels.products.packing")

local PROVENANCE = { sources = true, origin = true, up_block = true, purpose = true, rules = true }

---@param node Node
---@param choices Choices
---@return string equal for twins
---@return Tensor[] those that it names, in order
local function describe(node, choices)
  local words, tensors, numbers = {}, {}, {}
  local function add(value)
    if type(value) ~= "table" then
      words[#words + 1] = ("%q"):format(value)
    elseif S.is_symbolic(value) then
      words[#words + 1] = value.id
    elseif value.tensor then
      local owner = value.tensor
      numbers[owner] = numbers[owner] or #list.extend(tensors, { owner })
      add({ numbers[owner], owner.role, owner.dtype, owner.size, owner.purpose or "", value.offset })
      words[#words + 1] = table.concat(list.map(list.join(value.shape, value.strides), S.key), ",") .. ";"
    elseif value.op and value.args then
      for place, expr in ipairs(E.walk(value)) do
        numbers[expr] = place
        add({
          expr.op,
          expr.dtype,
          expr.from or "",
          expr.to or "",
          expr.value or expr.size or "",
          expr.view or "",
        })
        add(list.pick(numbers, expr.args))
      end
    else
      words[#words + 1] = "{"
      for _, key in ipairs(value[1] ~= nil and list.range(1, #value) or list.sorted_keys(value)) do
        if not (value == node and PROVENANCE[key]) then
          words[#words + 1] = key
          add(value[key])
        end
      end
      words[#words + 1] = "}"
    end
  end
  add({ node, choices })
  return table.concat(words, " "), tensors
end

---@param plan fun(node: Node, choices: Choices): Kernel
---@return fun(node: Node, choices: Choices): Kernel the same, as a copy that the caller may change
return function(plan)
  ---@type table<string, { kernel: Kernel, tensors: Tensor[] }>
  local firsts = {}
  return function(node, choices)
    local key, tensors = describe(node, choices)
    firsts[key] = firsts[key] or { kernel = plan(node, choices), tensors = tensors }
    local kernel, own = setmetatable(list.changed(firsts[key].kernel, {}), Kernel), {}
    for place, owner in ipairs(firsts[key].tensors) do
      own[owner] = tensors[place]
    end
    kernel.operands = list.map(kernel.operands, function(operand)
      return list.changed(operand, { tensor = own[operand.tensor] or packing.again(operand.tensor, own) })
    end)
    return kernel
  end
end
