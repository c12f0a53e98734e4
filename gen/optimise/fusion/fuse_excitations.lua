-- Runs the two layers of a squeeze-excitation block, with whatever lies between them, as one kernel. They
-- see one pixel of each image, which is too little work to share between threads.
local Uses = require("optimise.uses")
local band = require("optimise.band")
local graph = require("ir.graph")
local knobs = require("options.knobs")
local list = require("base.list")
local tensor = require("ir.tensor")

local RULE = { name = "fuse_excitation", exact = true }

-- Above these the layers are worth sharing, and the tensors between them too large for scratch.
local MOST_MACS, MOST_ELEMENTS = 1 << 22, 1 << 16
-- Layers in terms take several nodes each.
local MOST_MEMBERS = 24

---@param node Node
---@return boolean whether it pools each channel of a map to one value
local function squeezes(node)
  return node.kind == "reduce"
    or node.kind == "window"
      and not node.weights
      and list.product(node.output.shape, 2, #node.output.shape - 1) == 1
end

---@param node Node?
---@return boolean
local function may_join(node)
  if not node or not list.index_of({ "map", "matmul", "conv" }, node.kind) or node.obstacle then
    return false
  end
  local shape, count = node.output.shape, node.output:count()
  if node.kind == "conv" and list.product(shape, 2, #shape - 2) > 1 then
    return false
  end
  local depth = node.weights and node.weights.shape[#node.weights.shape - 1] or 1
  return count <= MOST_ELEMENTS and count * depth <= MOST_MACS
end

---@param node Node
---@param uses Uses
---@return boolean whether a reader spreads its result over a larger map
local function writes_gate(node, uses)
  local subject = tensor.root(node.output.tensor)
  for reader in pairs(uses.readers[subject] and uses.readers[subject].nodes or {}) do
    for _, source in ipairs(graph.reads(reader)) do
      if tensor.root(source.tensor) == subject and source:unbroadcast():count() < source:count() then
        return true
      end
    end
  end
  return false
end

---@param nodes Node[]
---@param first integer the place after a squeeze
---@param program Program
---@param uses Uses
---@return Node[]? the nodes from there to the one that writes the gate
local function excitation(nodes, first, program, uses)
  local layers, is_derived = {}, { [tensor.root(nodes[first - 1].output.tensor)] = true }
  for index = first, first + MOST_MEMBERS - 1 do
    local node = nodes[index]
    local follows = may_join(node)
      and list.find(graph.reads(node), function(source)
        return is_derived[tensor.root(source.tensor)]
      end)
    if not follows or node.weights and not knobs.of(program.settings, node.origin).excitation_kernel then
      return nil
    end
    is_derived[tensor.root(node.output.tensor)] = true
    layers[#layers + 1] = node.weights and node.origin
    if #list.unique(layers) == 2 and writes_gate(node, uses) then
      return list.slice(nodes, first, index)
    end
  end
  return nil
end

---@param nodes Node[]
---@param program Program
---@param uses Uses
---@return Node[]
local function fuse(nodes, program, uses)
  local done, index = {}, 1
  while nodes[index] do
    local node = nodes[index]
    done[#done + 1], index = node, index + 1
    local members = squeezes(node) and excitation(nodes, index, program, uses)
    if members then
      local whole = list.map(members, function(member)
        return { original = member, node = member }
      end)
      local loop = band.loop(whole, {}, uses)
      loop.origin, loop.rules = members[1].origin, list.join(loop.rules, { RULE.name })
      done[#done + 1], index = loop, index + #members
    end
  end
  return done
end

---@param program Program
return function(program)
  program.rules[RULE.name] = RULE --[[@as Rule]]
  local uses = Uses.of(program)
  program.nodes = graph.rebuild_blocks(program.nodes, function(nodes, owner)
    return owner and owner.parallel and nodes or fuse(nodes, program, uses)
  end)
end
