-- How many bytes of constants a model brings along, which is the measure of how much folding it may ask for.

---@param source SourceGraph
---@param seen table<SourceTensor, true> the calls of a function share its constants
---@return integer
local function stored_bytes(source, seen)
  local total = 0
  local function add(tensor)
    if tensor.data and not seen[tensor] then
      seen[tensor], total = true, total + (tensor.sparse_bytes or tensor.data:size())
    end
  end
  for _, tensor in pairs(source.constants) do
    add(tensor)
  end
  for _, node in ipairs(source.nodes) do
    for _, attribute in pairs(node.attributes) do
      if attribute.type == "tensor" then
        add(attribute.value)
      elseif attribute.type == "graph" then
        total = total + stored_bytes(attribute.value, seen)
      end
    end
  end
  return total
end

---@param source SourceGraph
---@return integer
return function(source)
  return stored_bytes(source, {})
end
