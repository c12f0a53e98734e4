-- 64-bit Arm with Advanced SIMD, which every such CPU has: 32 registers of 4 lanes.

---@type Target
return {
  name = "neon",
  architecture = "arm64",
  machine = "aarch64",
  lanes = 4,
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
        { rows = 4, vectors = 4 },
        { rows = 8, vectors = 2 },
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
      dot = "signed_bytes",
      tiles = {
        { rows = 4, vectors = 4 },
        { rows = 6, vectors = 3 },
        { rows = 8, vectors = 2 },
        { rows = 2, vectors = 4 },
        { rows = 1, vectors = 8 },
        { rows = 1, vectors = 4 },
        { rows = 1, vectors = 2 },
        { rows = 1, vectors = 1 },
        { rows = 8, vectors = 1 },
      },
    },
  },
  word_operations = 1.1,
  window_accumulators = 16,
  l1_bytes = 32 << 10,
  l2_bytes = 512 << 10,
  features = function()
    return {}
  end,
}
