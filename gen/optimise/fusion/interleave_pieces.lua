-- Turns a Concat and a copy that takes its pieces in turn, as a channel shuffle does, into one map that
-- chooses among the pieces. Otherwise each piece's writer would store its elements one by one.
local E = require("ir.expr")
local graph = require("ir.graph")
local list = require("base.list")
local pieces_of = require("optimise.fusion.pieces")
local rewrite = require("optimise.rewrite")

-- The map kernel interleaves up to this many vectors in registers.
local MOST_PIECES = 8

---@param node Node
---@return View? what it reads, if it only copies floats
local function copied(node)
  local read = node.kind == "map" and not node.obstacle and node.expr.op == "load" and node.expr.view
  return read and node.expr.dtype == "float32" and read.dtype == node.output.dtype and read or nil
end

---@param piece Node a copy
---@param part View
---@return View? what the piece reads, in the shape of `part`, if it writes just those elements
local function source_of(piece, part)
  if piece.output:count() ~= part:count() then
    return nil
  end
  local order = part:memory_order()
  local function as_part(source)
    local reshaped = source:permute(piece.output:memory_order()):try_reshape(list.pick(part.shape, order))
    return reshaped and reshaped:permute(list.inverse(order))
  end
  local written = as_part(piece.output)
  return written and written:key() == part:key() and as_part(piece.expr.view) or nil
end

---@param copy Node
---@param uses Uses
---@param limits FusionLimits
---@return Node? replacement
---@return Node? ... absorbed
local function interleaved(copy, uses, limits)
  local shape, axis = copy.output.shape, copy.output:innermost_axis()
  local read = copied(copy)
  local pieces = read and pieces_of(copy, read, uses, MOST_PIECES, copied)
  if not (axis and pieces and #pieces == shape[axis]) then
    return nil
  end
  table.sort(pieces, function(a, b)
    return a.output.offset < b.output.offset
  end)
  local turn, expr = E.cast(E.load(E.coordinate(shape, axis).view:broadcast(shape)), "int32"), nil
  for index, piece in ipairs(pieces) do
    local source = source_of(piece, copy.expr.view:select(axis, index - 1))
    if not (source and limits:allows_destination(piece) and limits:allows(piece, copy)) then
      return nil
    end
    local value = E.load(source:insert_axis(axis, #pieces))
    expr = expr and E.where(E.eq(turn, index - 1), value, expr) or value
  end
  return graph.changed(copy, { expr = expr }), table.unpack(pieces)
end

---@param program Program
return function(program)
  if next(program.fusion.is_concat_result) then
    rewrite.apply(program, {
      name = "fuse_concat",
      exact = true,
      kinds = { "map" },
      rewrite = function(copy, uses)
        return interleaved(copy, uses, program.fusion)
      end,
    })
  end
end
