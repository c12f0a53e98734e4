-- Who reads and writes each tensor, kept up to date while rewrites change the graph.
local graph = require("ir.graph")
local list = require("base.list")
local tensor = require("ir.tensor")

---@class NodeSet
---@field count integer
---@field nodes table<Node, true>
---@field latest number no member runs after this position

---@class Uses
---@field readers table<Tensor, NodeSet> by the tensor that owns the storage
---@field writers table<Tensor, NodeSet>
---@field position table<Node, number> in running order, blocks included
---@field block table<Node, Node[]> the list that holds the node
---@field package outline any[]? of the graph, until a rewrite changes it
local Uses = {}
Uses.__index = Uses

---@param sets table<Tensor, NodeSet>
---@param source View
---@param node Node
---@param position number
---@param present true?
local function mark(sets, source, node, position, present)
  local root = tensor.root(source.tensor)
  local set = sets[root] or { count = 0, nodes = {}, latest = position }
  set.latest = position > set.latest and position or set.latest
  if set.nodes[node] ~= present then
    set.count, set.nodes[node] = set.count + (present and 1 or -1), present
  end
  sets[root] = set
end

---@param node Node
---@param present true?
function Uses:mark(node, present)
  for _, source in ipairs(graph.reads(node)) do
    mark(self.readers, source, node, self.position[node], present)
  end
  if node.output then
    mark(self.writers, node.output, node, self.position[node], present)
  end
end

---@param nodes Node[]
---@return Uses
function Uses.new(nodes)
  local self = setmetatable({ readers = {}, writers = {}, position = {}, block = {} }, Uses)
  local count = 0
  local function visit(block)
    for _, node in ipairs(block) do
      count = count + 1
      self.position[node], self.block[node] = count, block
      self:mark(node, true)
      for _, inner in ipairs(graph.blocks(node)) do
        visit(inner)
      end
    end
  end
  visit(nodes)
  return self
end

---@class Program
---@field package uses Uses?

---Those of the last pass, if the graph is still the same.
---@param program Program
---@return Uses
function Uses.of(program)
  local outline = graph.outline(program.nodes)
  if not (program.uses and list.equal(outline, program.uses.outline or {})) then
    program.uses = Uses.new(program.nodes)
    program.uses.outline = outline
  end
  return program.uses
end

---@param node Node
function Uses:remove(node)
  self:mark(node, nil)
  self.block[node], self.outline = nil, nil
end

---@param old Node
---@param new Node
---@param position number? if it is not the old one's
function Uses:replace(old, new, position)
  self.position[new], self.block[new] = position or self.position[old], self.block[old]
  self:remove(old)
  self:mark(new, true)
end

---@param subject Tensor
---@return integer
function Uses:reader_count(subject)
  local set = self.readers[tensor.root(subject)]
  return set and set.count or 0
end

---Whether the producer comes first in the same block, and could wait until the consumer runs.
---@param producer Node
---@param consumer Node
---@return boolean
function Uses:can_move_to(producer, consumer)
  return self.block[producer] == self.block[consumer]
    and self.position[producer] < self.position[consumer]
    and self:can_delay(producer, consumer)
end

---Whether what the producer reads is still the same when the consumer has run.
---@param producer Node
---@param consumer Node
---@return boolean
function Uses:can_delay(producer, consumer)
  local first, last = self.position[producer], self.position[consumer]
  return not list.find(graph.reads(producer), function(source)
    local set = self.writers[tensor.root(source.tensor)]
    for writer in pairs(set and set.latest > first and set.nodes or {}) do
      if self.position[writer] > first and self.position[writer] <= last then
        return true
      end
    end
    return false
  end)
end

---The node that fills a temporary before the consumer reads it, if the consumer could do its work instead.
---@param subject Tensor
---@param consumer Node
---@return Node?
function Uses:producer(subject, consumer)
  local writers = self.writers[subject]
  if subject.role ~= "temporary" or not writers or writers.count ~= 1 then
    return nil
  end
  local producer = next(writers.nodes)
  local fits = producer
    and not (producer.obstacle or consumer.obstacle)
    and producer.output.tensor == subject
    and producer.output:covers_tensor()
    and self:can_move_to(producer, consumer)
  return fits and producer or nil
end

---The same, if no other node reads the temporary.
---@param subject Tensor
---@param consumer Node
---@return Node?
function Uses:private_producer(subject, consumer)
  return self:reader_count(subject) == 1 and self:producer(subject, consumer) or nil
end

return Uses
