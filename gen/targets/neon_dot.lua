-- neon with the dot products of Armv8.2, whose one instruction adds four products of bytes to each lane.
local base = require("targets.neon")
local list = require("base.list")

local floats = base.micro_kernels[1]

---@type Target
return list.changed(base, {
  name = "neon_dot",
  base = base,
  micro_kernels = { floats, list.changed(base.micro_kernels[2], { tiles = floats.tiles }) },
  word_operations = false, -- words take four times the instructions, which is all that Winograd saves
  features = function()
    return { "dotprod" }
  end,
})
