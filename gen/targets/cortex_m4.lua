-- A Cortex-M with the DSP extension, such as the M4, M7 and M33: generic, with two words in a register.
local base = require("targets.generic")
local list = require("base.list")

---@type Target
return list.changed(base, {
  name = "cortex_m4",
  base = base,
  machine = "cortex-m",
  micro_kernels = {
    base.micro_kernels[1],
    list.changed(base.micro_kernels[2], {
      dot = "words",
      tiles = { { rows = 2, vectors = 2 }, { rows = 1, vectors = 2 } },
    }),
  },
  pixel_tiles = {
    several = { rows = 2, columns = 2, turn = 8 },
    single = { rows = 1, columns = 4, turn = 4 },
    run = 2,
    ways = 2,
    quad_primitives = {},
  },
  word_operations = false, -- Winograd's scratch would fill the RAM
  -- There is no cache to fit, but these also bound the scratch.
  l2_bytes = 16 << 10,
  features = function()
    return {}
  end,
})
