-- avx512 with VNNI, whose one instruction adds four products of bytes, or two of words, to each lane.
local base = require("targets.avx512")
local list = require("base.list")

local floats = base.micro_kernels[1]

---@type Target
return list.changed(base, {
  name = "avx512_vnni",
  base = base,
  -- That instruction has a multiply-add's latency and rate, and so the same tiles suit it.
  micro_kernels = { floats, list.changed(base.micro_kernels[2], { dot = "bytes", tiles = floats.tiles }) },
  word_operations = 2,
  features = function(fma)
    return list.join(base.features(fma), { "avx512vnni" })
  end,
})
