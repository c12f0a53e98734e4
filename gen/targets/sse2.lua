-- Every x86-64 CPU: 16 registers of 4 lanes, and no fused multiply-add, which the prelude emulates exactly.

---@type Target
return {
  name = "sse2",
  architecture = "x86-64",
  machine = "x86_64",
  lanes = 4,
  registers = 16,
  micro_kernels = {
    {
      input = "float32",
      weights = "float32",
      accumulator = "float32",
      tiles = {
        { rows = 2, vectors = 2 },
        { rows = 1, vectors = 4 },
        { rows = 1, vectors = 2 },
        { rows = 1, vectors = 1 },
        { rows = 4, vectors = 1 },
      },
    },
    {
      input = "uint8",
      weights = "int8",
      accumulator = "int32",
      dot = "words",
      tiles = {
        { rows = 5, vectors = 2 },
        { rows = 4, vectors = 2 },
        { rows = 2, vectors = 4 },
        { rows = 1, vectors = 4 },
        { rows = 1, vectors = 2 },
        { rows = 1, vectors = 1 },
        { rows = 8, vectors = 1 },
      },
    },
  },
  word_operations = 2,
  window_accumulators = 8,
  l1_bytes = 32 << 10,
  l2_bytes = 256 << 10,
  features = function()
    return {}
  end,
}
