-- Gives the gears one tensor for each constant. Each gear folds and rounds its own, so they match by content.
local graph = require("ir.graph")
local host = require("host")
local view = require("ir.view")

---@class ConstantPool
---@field private by_content table<string, Tensor>
---@field private hashes table<Buffer, string> the model's own weights reach every gear in the same buffers
local ConstantPool = {}
ConstantPool.__index = ConstantPool

---@return ConstantPool
function ConstantPool.new()
  return setmetatable({ by_content = {}, hashes = setmetatable({}, { __mode = "k" }) }, ConstantPool)
end

---@private
---@param owner Tensor
---@return Tensor
function ConstantPool:shared(owner)
  if owner.base then
    owner.base = self:shared(owner.base)
  end
  if owner.role ~= "constant" then
    return owner
  end
  self.hashes[owner.data] = self.hashes[owner.data] or host.sha256(assert(owner.data))
  local key = owner.dtype .. self.hashes[owner.data]
  self.by_content[key] = self.by_content[key] or owner
  owner.data = self.by_content[key].data -- frees this gear's copy, whatever still refers to the tensor
  return self.by_content[key]
end

---@param program Program before its kernels are chosen
function ConstantPool:share(program)
  program.nodes = graph.rebuild_backwards(program.nodes, function(node)
    return graph.map_views(node, function(source)
      local owner = self:shared(source.tensor)
      return owner == source.tensor and source or view.new(owner, source.shape, source.strides, source.offset)
    end)
  end)
end

return ConstantPool
