-- The passes for what lies between the products of a decoder's layer. None changes a bit.
local fuse = require("optimise.attention.fuse")
local graph = require("ir.graph")
local list = require("base.list")
local prune = require("optimise.prune")
local repeats = require("optimise.attention.repeats")
local rotations = require("optimise.attention.rotations")

---@param entry Entry
return function(entry)
  fuse(entry)
  if list.find_by(graph.flatten(entry.nodes), "kind", "attention") then
    prune(entry)
    if entry.settings.fusion.concat then
      rotations.halves(entry)
    end
    rotations.angles(entry)
    repeats(entry)
  end
end
