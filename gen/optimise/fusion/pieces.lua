-- Finds the nodes that write a tensor piece by piece, for the passes that merge them with its reader.

---@param reader Node
---@param read View
---@param uses Uses
---@param most integer
---@param fits fun(piece: Node): any
---@return Node[]? in running order, if they fill a temporary once, for this reader alone, and can wait for it
return function(reader, read, uses, most, fits)
  local subject = read.tensor
  local writers = subject.role == "temporary" and read:covers_tensor() and uses.writers[subject]
  if not writers or writers.count < 2 or writers.count > most or uses:reader_count(subject) > 1 then
    return nil
  end
  local pieces, count = {}, 0
  for piece in pairs(writers.nodes) do
    if not (fits(piece) and piece.output.tensor == subject and uses:can_move_to(piece, reader)) then
      return nil
    end
    pieces[#pieces + 1], count = piece, count + piece.output:count()
  end
  table.sort(pieces, function(a, b)
    return uses.position[a] < uses.position[b]
  end)
  return count == subject.size and pieces or nil
end
