-- A Cortex-M with Helium, such as the M55 and M85. Its vectors flush denormals, so only bytes use them.
local base = require("targets.cortex_m4")
local list = require("base.list")

---@type Target
return list.changed(base, {
  name = "cortex_m55",
  base = base,
  micro_kernels = {
    base.micro_kernels[1],
    list.changed(base.micro_kernels[2], {
      dot = "runs",
      tiles = { { rows = 5, vectors = 1 }, { rows = 4, vectors = 1 }, { rows = 1, vectors = 1 } },
    }),
  },
})
