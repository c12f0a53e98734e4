-- Makes a product read another constant that has its weights, perhaps transposed. Exporters write a tied
-- embedding table twice, and each entry's file has weights of its own.
local constants = require("ir.constants")
local dtypes = require("ir.dtypes")
local graph = require("ir.graph")
local list = require("base.list")
local matrices = require("ir.matrices")
local view = require("ir.view")

local COMPARED_BYTES = 1 << 16

---@param one Buffer
---@param other Buffer of that size
---@return boolean
local function are_equal(one, other)
  for start = 0, one:size() - 1, COMPARED_BYTES do
    local count = math.min(COMPARED_BYTES, one:size() - start)
    if one:bytes(start, count) ~= other:bytes(start, count) then
      return false
    end
  end
  return true
end

---@param owner Tensor
---@return string what a transposition leaves alone
local function corners(owner)
  local data, bytes = assert(owner.data), dtypes[owner.dtype].bytes
  return owner.dtype .. owner.size .. " " .. data:bytes(0, bytes) .. data:bytes(data:size() - bytes, bytes)
end

---@param use MatrixUse that only products read
---@param others Tensor[]
---@return table<Node, View>? each product's weights, as a view of one of the others
local function tied(use, others)
  local matrix = matrices.of(use.products[1])
  for _, order in ipairs({ { 1, 2 }, { 2, 1 } }) do
    local turned = assert(matrix):permute(order)
    local data = (turned:is_contiguous() and turned or constants.compact(turned)).tensor.data
    local home = list.find(others, function(other)
      return are_equal(assert(data), assert(other.data))
    end)
    if home then
      local strides, found = view.dense(home, turned.shape):permute(order).strides, {}
      for _, node in ipairs(use.products) do
        local own, shape = assert(matrices.of(node)), node.weights.shape
        local is_alike = own:key() == assert(matrix):key()
        if not is_alike and own:permute({ 2, 1 }):key() ~= assert(matrix):key() then
          return nil
        end
        local last = is_alike and strides or list.reversed(strides)
        found[node] = view.new(home, shape, list.join(list.repeated(0, #shape - 2), last), 0)
      end
      return found
    end
  end
end

---@param module Module
return function(module)
  local homes, weights, uses = {}, {}, matrices.uses(module)
  for _, use in ipairs(uses) do
    if use.others[1] and (module.faces or graph.gathers_from(use.others[1], use.tensor)) then
      list.append_at(homes, corners(use.tensor), use.tensor)
    end
  end
  for _, use in ipairs(uses) do
    local key = not use.others[1] and corners(use.tensor)
    local found = key and homes[key] and tied(use, homes[key])
    list.merge(weights, found or {})
    if key and not found and module.faces then
      list.append_at(homes, key, use.tensor)
    end
  end
  for _, entry in ipairs(next(weights) and module.entries or {}) do
    entry.nodes = graph.rebuild_backwards(entry.nodes, function(node)
      return weights[node] and list.changed(node, { weights = weights[node] }) or node
    end)
  end
end
