-- Who reads and writes each tensor, and which nodes are neighbours, kept up to date under rewrites.
local S = require("ir.size")
local graph = require("ir.graph")
local list = require("base.list")
local tensor = require("ir.tensor")

---@class NodeSet
---@field count integer
---@field nodes table<Node, true>
---@field latest number no member runs after this position

---For some nodes, those that take their places.
---@alias Edit table<Node, Node[]>

---@class Uses
---@field readers table<Tensor, NodeSet> by the tensor that owns the storage
---@field writers table<Tensor, NodeSet>
---@field position table<Node, number> in running order, blocks included
---@field block table<Node, Node[]> the list that holds the node
---@field owner table<Node[], Node> the loop or the branch that holds such a list
---@field private guards table<Atom, table<Node, true>> the measures and the checks of each symbol
---@field private links table<-1|1, table> the neighbours of each node, in a ring through its list
---@field private successor table<Node, Node>
---@field private edited table<Node[], true> the lists that are out of date
---@field private outline any[]? of the graph, until a rewrite changes it
local Uses = {}
Uses.__index = Uses

---@param sets table<Tensor, NodeSet>
---@param source View
---@param node Node
---@param position number
---@param present true?
local function mark(sets, source, node, position, present)
  local root = source:root()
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
  elseif graph.is_guard(node) then
    for _, symbol in ipairs(S.symbols({ node.holds or node.symbol })) do
      self.guards[symbol] = self.guards[symbol] or {}
      self.guards[symbol][node] = present
    end
  end
end

---@private
---@param block Node[]
---@param left Node|Node[]
---@param nodes Node[] to go after it
---@param position_of fun(index: integer): number
function Uses:insert(block, left, nodes, position_of)
  local before, after = self.links[-1], self.links[1]
  local right = after[left] or block
  for index, node in ipairs(nodes) do
    after[left], before[node], left = node, left, node
    self.position[node], self.block[node] = position_of(index), block
    self:mark(node, true)
    for _, inner in ipairs(graph.blocks(node)) do
      self.owner[inner] = node
      if not after[inner] then
        self:insert(inner, inner, inner, position_of)
      end
    end
  end
  after[left], before[right] = right, left
end

---@type table<Node[], Uses>
local known = setmetatable({}, { __mode = "k" })

---Those of the last pass, if the graph is still the same.
---@param entry Entry
---@return Uses
function Uses.of(entry)
  local outline, self, count = graph.outline(entry.nodes), known[entry.nodes], 0
  if not (self and list.equal(outline, self.outline or {})) then
    self =
      setmetatable({ readers = {}, writers = {}, position = {}, block = {}, owner = {}, guards = {} }, Uses)
    self.links, self.successor, self.edited, self.outline = { [-1] = {}, {} }, {}, {}, outline
    self:insert(entry.nodes, entry.nodes, entry.nodes, function()
      count = count + 1
      return count
    end)
    known[entry.nodes] = self
  end
  return self
end

---@param old Node
---@param nodes Node[]
function Uses:replace(old, nodes)
  local block, position, left = self.block[old], self.position[old], self.links[-1][old]
  self:mark(old, nil)
  self.links[1][left], self.block[old], self.successor[old] = self.links[1][old], nil, nodes[1]
  self.edited[block], self.outline = true, nil
  self:insert(block, left, nodes, function(index)
    return position - math.max(#nodes - index, 0) / #nodes
  end)
end

---@param edit Edit in which a node may also move, by going from its own place and joining another's
function Uses:edit(edit)
  for _, removes in ipairs({ true, false }) do
    for old, nodes in pairs(edit) do
      if (#nodes == 0) == removes then
        self:replace(old, nodes)
      end
    end
  end
end

---@param node Node
---@return Node? what has taken its place, if anything
function Uses:latest_form(node)
  while node and not self.block[node] do
    node = self.successor[node]
  end
  return node
end

---Brings the graph's lists of nodes up to date.
function Uses:write_back()
  for block in pairs(self.edited) do
    local count, node = 0, self.links[1][block]
    while node ~= block do
      count, block[count + 1], node = count + 1, node, self.links[1][node]
    end
    table.move({}, 1, #block - count, count + 1, block)
  end
  self.edited = {}
end

---@param node Node
---@param side -1|1
---@return Node? the one before or after it in its list
function Uses:neighbour(node, side)
  local other = self.links[side][node]
  return other ~= self.block[node] and other or nil
end

---The same, looking past measures and checks of sizes. Work may wait until after those, unless they read it.
---@param node Node
---@param side -1|1
---@return Node? nil if a measure reads the result of either
function Uses:working_neighbour(node, side)
  local other = self:neighbour(node, side)
  while other and graph.is_guard(other) do
    other = self:neighbour(other, side)
  end
  local is_free = list.all({ node, other }, function(each)
    return not each.output
      or self:all_readers(each.output.tensor, function(reader)
        return reader.kind ~= "measure"
      end)
  end)
  return is_free and other or nil
end

---Whether an earlier node could use a view of a later one: no size of it is measured or checked between them.
---@param source View
---@param earlier Node
---@param later Node
---@return boolean
function Uses:is_ready_at(source, earlier, later)
  for _, symbol in ipairs(S.symbols(list.extend(source:sizes(), { source.tensor.size }))) do
    for guard in pairs(self.guards[symbol] or {}) do
      if self.position[guard] > self.position[earlier] and self.position[guard] < self.position[later] then
        return false
      end
    end
  end
  return true
end

---@param nodes Node[]
---@return Node[] nodes
function Uses:latest_first(nodes)
  table.sort(nodes, function(a, b)
    return self.position[a] > self.position[b]
  end)
  return nodes
end

---@param subject Tensor
---@param test fun(reader: Node): any
---@return boolean
function Uses:all_readers(subject, test)
  local set = self.readers[tensor.root(subject)]
  for reader in pairs(set and set.nodes or {}) do
    if not test(reader) then
      return false
    end
  end
  return true
end

---@param subject Tensor
---@return integer
function Uses:reader_count(subject)
  local set = self.readers[tensor.root(subject)]
  return set and set.count or 0
end

---@param subject Tensor
---@param nodes Node[]
---@return Node[]? those that read the tensor; nil if none does, or if another node does too
function Uses:readers_among(subject, nodes)
  local set = self.readers[subject]
  local readers = set and list.filter(nodes, function(node)
    return set.nodes[node]
  end)
  return readers and readers[1] and #readers == set.count and readers or nil
end

---Whether the producer comes first in the same block, and what it reads stays the same until the consumer has
---run.
---@param producer Node
---@param consumer Node
---@return boolean
function Uses:can_move_to(producer, consumer)
  local first, last = self.position[producer], self.position[consumer]
  if self.block[producer] ~= self.block[consumer] or first >= last then
    return false
  end
  for _, source in ipairs(graph.reads(producer)) do
    local set = self.writers[source:root()]
    for writer in pairs(set and set.latest > first and set.nodes or {}) do
      if self.position[writer] > first and self.position[writer] <= last then
        return false
      end
    end
  end
  return true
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

---The nodes that fill a temporary piece by piece, for this reader alone, if they can wait for it.
---@param read View
---@param reader Node
---@param most integer
---@param fits fun(piece: Node): any
---@return Node[]? in running order
function Uses:pieces(read, reader, most, fits)
  local subject = read.tensor
  local writers = subject.role == "temporary" and read:covers_tensor() and self.writers[subject]
  if not writers or writers.count < 2 or writers.count > most or self:reader_count(subject) > 1 then
    return nil
  end
  local pieces, count = {}, 0 ---@type Node[], Size
  for piece in pairs(writers.nodes) do
    if not (fits(piece) and piece.output.tensor == subject and self:can_move_to(piece, reader)) then
      return nil
    end
    pieces[#pieces + 1], count = piece, count + piece.output:count()
  end
  return count == subject.size and list.reversed(self:latest_first(pieces)) or nil
end

return Uses
