-- Rewrites statements on one integer lane for four neighbouring columns, where the target has such vectors.
local code = require("kernels.text.code")
local list = require("base.list")

---@param piece any
---@return any with `vq` for `vi`, as a type and at the start of each primitive
local function renamed(piece)
  if type(piece) == "string" then
    return (piece:gsub("%f[%w_]vi%f[%W]", "vq"))
  elseif type(piece) == "table" and piece.form then
    local made = code.fill(renamed(piece.form), list.map(piece.values, renamed))
    made.binds = piece.binds
    return made
  end
  return type(piece) == "table" and not getmetatable(piece) and list.map(piece, renamed) or piece
end

---@param statements Piece[]
---@param target Target
---@return Piece[]? nil if they need a primitive that has no such form
return function(statements, target)
  local known, quads, names = target.pixel_tiles.quad_primitives, renamed(statements), {}
  code.ask(quads, names)
  for name in pairs(names) do
    if name:find("^v[qfm]_") and not list.index_of(known, name:match("^vq_(.*)")) then
      return nil
    end
  end
  return known[1] and quads
end
