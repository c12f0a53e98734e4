-- The nodes that a rewrite puts into the source graph. Each stands in for a node of the user's, and has its
-- name, so that errors and precision rules still speak of that node.
local graph = require("ir.graph")

local stand_ins = {}

---@alias Recipe fun(b: Builder, ...: View): Operand

---@class StandIn: SourceNode
---@field user SourceNode? absent on the user's own nodes
---@field recipe Recipe? its lowering, unless it is an operator of ONNX's
---@field rule string? that the manifest lists its kernels under
---@field absorbed SourceNode[]? the user's other nodes whose work it takes over
---@field rounds boolean? it is a masked reduction that rounds in another order
---@field is_spare boolean? it goes if nothing reads its results
---@field is_carrier boolean? it moves its first input's elements, in whichever type they are stored

---@param user SourceNode
---@param changes table<string, any> fields of a StandIn; by default it has the user's operator
---@return StandIn
function stand_ins.new(user, changes)
  local node = graph.changed(user, changes) --[[@as StandIn]]
  node.user = user
  local recipe = node.recipe
  if recipe then
    -- No rule that goes by the operator's name may apply to it.
    node.op, node.attributes = "rewritten node", {}
    node.operator = {
      inputs = "a+",
      lower = function(b, _, ...)
        return recipe(b, ...)
      end,
    }
  end
  return node
end

return stand_ins
