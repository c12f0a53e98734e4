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
  pixel_tiles = {
    several = { rows = 1, columns = 4, turn = 16 },
    single = { rows = 1, columns = 4, turn = 16 },
    run = 16,
    ways = 1,
    origin = 128,
    quad_primitives = list.matches(
      "set load load_int8 load_uint8 add sub mul max min rescale rescale_down "
        .. "store store_int8 store_uint8 store_clamped_int8 store_clamped_uint8",
      "%S+"
    ),
  },
})
