-- x86-64 with AVX-512 F, BW, DQ and VL: 32 registers of 16 lanes, and masks in registers of their own.

---@type Target
return {
  name = "avx512",
  architecture = "x86-64",
  lanes = 16,
  registers = 32,
  micro_kernels = {
    {
      input = "float32",
      weights = "float32",
      accumulator = "float32",
      tiles = {
        { rows = 6, vectors = 4 },
        { rows = 8, vectors = 3 },
        { rows = 7, vectors = 3 },
        { rows = 5, vectors = 4 },
        { rows = 5, vectors = 5 },
        { rows = 4, vectors = 4 },
        { rows = 8, vectors = 2 },
        { rows = 7, vectors = 2 },
        { rows = 3, vectors = 4 },
        { rows = 2, vectors = 8 },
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
        { rows = 4, vectors = 4 },
        { rows = 6, vectors = 3 },
        { rows = 4, vectors = 3 },
        { rows = 8, vectors = 2 },
        { rows = 2, vectors = 4 },
        { rows = 1, vectors = 4 },
        { rows = 1, vectors = 2 },
        { rows = 1, vectors = 1 },
        { rows = 8, vectors = 1 },
      },
    },
  },
  word_operations = 2,
  window_accumulators = 21,
  l1_bytes = 32 << 10,
  l2_bytes = 1 << 20,
  features = function()
    return { "avx2", "fma", "avx512f", "avx512bw", "avx512dq", "avx512vl" }
  end,
}
