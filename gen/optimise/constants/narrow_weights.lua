-- Stores float32 weights in 16 bits where that changes no value, as in the export of a checkpoint that had
-- those. A product of few rows takes the time of reading its weights, and every load widens.
local S = require("ir.size")
local contraction = require("ir.contraction")
local evaluator = require("evaluator")
local graph = require("ir.graph")
local tensor = require("ir.tensor")

-- Fewer weights stay in the cache, and more rows hide the wait for them.
local FEWEST_WEIGHTS, MOST_ROWS = 1 << 16, 8
-- A table this large has rows, such as embeddings, and is often a product's weights too.
local FEWEST_TABLE_ELEMENTS = 1 << 20

---@param node Node
---@param source View that it reads
---@return boolean? whether it gains by narrow values; nil if it does not mind
local function gains(node, source)
  if source.tensor.role ~= "constant" then
    return false
  elseif node.kind == "matmul" and source == node.weights then
    local problem = contraction.of(node)
    return problem.is_packed and S.low(problem.rows) <= MOST_ROWS or nil
  elseif node.kind == "map" then
    return source.tensor.size >= FEWEST_TABLE_ELEMENTS and graph.gathers_from(node, source.tensor) or nil
  end
  return false
end

---@param wide Tensor
---@return Tensor?
local function narrowed(wide)
  for _, dtype in ipairs({ "bfloat16", "float16" }) do
    local data = evaluator.narrow_exactly(assert(wide.data), dtype)
    if data then
      local narrow = tensor.replacing(wide, "constant", dtype, wide.size)
      narrow.data = data
      return narrow
    end
  end
end

---@param module Module
return function(module)
  local wanted, narrow = {}, {}
  for _, node in ipairs(module:nodes()) do
    for _, source in ipairs(graph.reads(node)) do
      local root = source:root()
      if root.role == "constant" and root.dtype == "float32" and root.size >= FEWEST_WEIGHTS then
        local verdict = gains(node, source)
        if wanted[root] ~= false and verdict ~= nil then
          wanted[root] = verdict
        end
      end
    end
  end
  for wide, is_wanted in pairs(wanted) do
    narrow[wide] = is_wanted and narrowed(wide) or nil
  end
  module:replace_tensors(narrow)
end
