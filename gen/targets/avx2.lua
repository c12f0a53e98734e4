-- x86-64 with AVX2, FMA and F16C: 16 registers of 8 lanes.

---@type Target
return {
  name = "avx2",
  architecture = "x86-64",
  lanes = 8,
  registers = 16,
  micro_kernels = {
    {
      input = "float32",
      weights = "float32",
      accumulator = "float32",
      widening_cycles = { bfloat16 = 0.3 },
      tiles = {
        { rows = 6, vectors = 2 },
        { rows = 5, vectors = 2 },
        { rows = 4, vectors = 3 },
        { rows = 4, vectors = 2 },
        { rows = 3, vectors = 3 },
        { rows = 2, vectors = 5, slowdown = 1.03 },
        { rows = 2, vectors = 4 },
        { rows = 1, vectors = 8 },
        { rows = 1, vectors = 4 },
        { rows = 1, vectors = 2 },
        { rows = 1, vectors = 1 },
        { rows = 8, vectors = 1 },
      },
    },
    {
      input = "uint8",
      weights = "int8",
      accumulator = "int32",
      dot = "pairs",
      tiles = {
        { rows = 4, vectors = 2 },
        { rows = 2, vectors = 3 },
        { rows = 1, vectors = 4 },
        { rows = 1, vectors = 2 },
        { rows = 1, vectors = 1 },
        { rows = 8, vectors = 1 },
      },
    },
  },
  word_operations = 2,
  window_accumulators = 8,
  streams = 4,
  l1_bytes = 32 << 10,
  l2_bytes = 512 << 10,
  features = function()
    return { "avx2", "fma", "f16c" }
  end,
}
