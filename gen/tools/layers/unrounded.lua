-- Enhanced precision, made explicit. Probes keep nodes from fusing as they do in the build, so a tensor whose
-- rounding the build leaves out gets a float32 twin, which the same nodes read.
local graph = require("ir.graph")
local list = require("base.list")
local tensor = require("ir.tensor")

---@class Twin
---@field tensor Tensor
---@field maker SourceNode
---@field model Twin? the one whose fate it shares, if it only stands in for that
---@field is_rounded boolean? some node reads the narrow tensor after all

---@class Unrounded
---@field skipped table<SourceNode, table<SourceNode, true>> as in the build's Enhancement
---@field twins table<Tensor, Twin> by the narrow tensor
local Unrounded = {}
Unrounded.__index = Unrounded

---@param skipped table<SourceNode, table<SourceNode, true>>
---@return Unrounded
function Unrounded.new(skipped)
  return setmetatable({ skipped = skipped, twins = {} }, Unrounded)
end

---@param source View
---@param twin Twin
---@return View
local function of_twin(source, twin)
  return source:over(twin.tensor)
end

---Gives a narrow tensor its twin, if the build needs one and the tensor's writer is among the latest nodes.
---@param nodes Node[] which get the twin's writer
---@param first integer
---@param narrow Tensor
---@param maker SourceNode
---@param model Twin?
function Unrounded:add(nodes, first, narrow, maker, model)
  local writers = list.filter(self.skipped[maker] and list.slice(nodes, first) or {}, function(node)
    return node.output and node.output.tensor == narrow
  end)
  local value = #writers == 1 and (writers[1].epilogue or writers[1].expr)
  if value and value.dtype == "float32" and narrow.dtype ~= "float32" and not self.twins[narrow] then
    local twin = { tensor = tensor.new("temporary", narrow.name, "float32", narrow.size), maker = maker }
    twin.model, self.twins[narrow] = model, twin
    nodes[#nodes + 1] = list.changed(writers[1], { output = of_twin(writers[1].output, twin) })
  end
end

---@param subject Tensor
---@return boolean whether no node has its values rounded; known after `apply`
function Unrounded:stays_wide(subject)
  local twin = self.twins[subject]
  return twin ~= nil and not (twin.model or twin).is_rounded
end

---Points the nodes that read unrounded values at the twins, and then the probes of values that all do.
---@param nodes Node[]
---@return Node[]
function Unrounded:apply(nodes)
  local function redirect(node, takes_twin)
    return graph.map_views(node, function(source, field)
      local twin = field ~= "output" and self.twins[source:root()]
      return twin and takes_twin(source, twin) and of_twin(source, twin) or source
    end)
  end
  nodes = graph.rebuild_backwards(nodes, function(node)
    return node.kind == "probe" and node
      or redirect(node, function(source, twin)
        local skips = self.skipped[twin.maker][node.origin] and not source.tensor.base
        twin.is_rounded = twin.is_rounded or not skips
        return skips
      end)
  end)
  return list.map(nodes, function(node)
    return node.kind ~= "probe" and node
      or redirect(node, function(source)
        return self:stays_wide(source.tensor)
      end)
  end)
end

return Unrounded
