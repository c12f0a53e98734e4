-- Any CPU: plain C with one lane. The tiles suit 32 floating-point registers, or a compiler that vectorises.

---@type Target
return {
  name = "generic",
  lanes = 1,
  registers = 16,
  micro_kernels = {
    {
      input = "float32",
      weights = "float32",
      accumulator = "float32",
      tiles = {
        { rows = 3, vectors = 4 },
        { rows = 4, vectors = 2 },
        { rows = 1, vectors = 8 },
        { rows = 8, vectors = 1 },
      },
    },
    {
      input = "uint8",
      weights = "int8",
      accumulator = "int32",
      dot = "bytes",
      tiles = {
        { rows = 2, vectors = 2 },
        { rows = 1, vectors = 4 },
        { rows = 4, vectors = 1 },
      },
    },
  },
  word_operations = 0.8,
  window_accumulators = 8,
  l1_bytes = 32 << 10,
  l2_bytes = 256 << 10,
  features = function(fma)
    return fma and { "fma" } or {}
  end,
}
