-- Brings an exported rotary embedding into a form that fuses into one map with whole vectors.
local Builder = require("ir.builder")
local E = require("ir.expr")
local S = require("ir.size")
local graph = require("ir.graph")
local list = require("base.list")
local rewrite = require("optimise.rewrite")
local view = require("ir.view")

local rotations = {}

---@param near View
---@param far View
---@return View? both along a new axis before their last, if they are one slice at two offsets
local function paired(near, far)
  local rank = #near.shape
  local are_alike = near.tensor == far.tensor
    and list.equal(near.shape, far.shape)
    and list.equal(near.strides, far.strides)
  if not are_alike or near.strides[rank] ~= 1 or not math.type(far.offset - near.offset) then
    return nil
  end
  local both = near:insert_axis(rank, 2)
  return view.new(
    near.tensor,
    both.shape,
    list.with(both.strides, rank, far.offset - near.offset),
    near.offset
  )
end

---Concat(-x2, x1) becomes the halves in the other order, times their signs.
---@param second Node
---@param uses Uses
---@param signs View [2, 1]
---@return Node? replacement
---@return Node? ... absorbed
local function swapped_halves(second, uses, signs)
  local first, written = uses:neighbour(second, -1), second.output.tensor
  local negated = first and graph.copied(second) and graph.copied(first)
  local output = first and negated and paired(first.output, second.output)
  if not (first and negated and output and output:covers_tensor() and written.dtype == "float32") then
    return nil
  end
  local negation = uses.writers[written].count == 2 and uses:private_producer(negated.tensor, first)
  local value = negation and negation.output:key() == negated:key() and negation.expr ---@type any
  local half = value and value.op == "neg" and value.args[1].op == "load" and value.args[1].view
  local partners = half and negated.dtype == "float32" and paired(half, second.expr.view)
  if not (negation and partners) then
    return nil
  end
  return list.changed(second, { output = output, expr = partners * signs:broadcast(output.shape) }),
    first,
    negation
end

---@param entry Entry
function rotations.halves(entry)
  local signs = Builder.new():constant("float32", { 2, 1 }, { -1, 1 })
  rewrite.pass({ name = "fuse_concat", exact = true, kinds = { "map" } }, function(second, uses)
    return swapped_halves(second, uses, signs)
  end)(entry)
end

---The table of angles comes transposed from its product. Each map that repeats it for every head gets a copy
---in its own order, and those copies are then all one.
---@param entry Entry
function rotations.angles(entry)
  local b = Builder.new()
  entry.nodes = b:block(function()
    for _, node in ipairs(entry.nodes) do
      local lanes = node.kind == "map" and node.expr.op == "mul" and node.output:innermost_axis()
      b.source = node.sources[1]
      local expr = lanes
        and E.map_views(node.expr, function(source, read)
          local is_across = S.magnitude(source.strides[lanes]) > 1 and source.tensor.role == "temporary"
          if not (is_across and read.op == "load" and source:is_broadcast()) then
            return source
          end
          local order = node.output:memory_order()
          return b:copy(source:unbroadcast():permute(order))
            :permute(list.inverse(order))
            :broadcast(source.shape)
        end)
      b.nodes[#b.nodes + 1] = expr and expr ~= node.expr and list.changed(node, { expr = expr }) or node
    end
  end)
end

return rotations
