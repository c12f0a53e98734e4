-- The most that ingot accepts of a model, well above what real ones need. docs/limits.md lists them.

return {
  -- Of an .onnx file, without its external data. Protocol Buffers sets this one.
  file_bytes = (1 << 31) - 1,
  -- The parser's memory is at most this many times the file's size, plus `parser_extra_bytes`.
  parser_growth = 10,
  parser_extra_bytes = 1 << 28,
  -- With those of subgraphs, and with functions inlined.
  nodes = 500000,
  -- Those nodes' inputs, outputs and attributes, and the graphs' own inputs, outputs and constants.
  connections = 5000000,
  -- Subgraphs and function calls inside one another.
  nesting = 32,
  -- Of a Loop that is compiled turn by turn, because its shapes change.
  unrolled_turns = 128,
  rank = 16,
  -- The choices of a --dynamic_* flag, and the greatest size in one.
  gears = 100,
  gear_size = (1 << 31) - 1,
  tensor_bytes = 1 << 36,
  -- Of all sparse tensors together, once they are dense.
  sparse_bytes = 1 << 31,
  -- Of one folded constant.
  fold_elements = 1 << 30,
  -- Element operations of all the constant folding in a build.
  fold_work = 1 << 34,
  -- Of a JSON description, and of a safetensors file's header.
  description_bytes = 1 << 24,
  -- Of a description's graph, with each use of a block and each turn of a repetition.
  written_nodes = 100000,
  -- Bytes of the values and names that writing those out makes.
  expansion_work = 1 << 25,
  expression_bytes = 256,
  -- gen/host/process.c has room for as many.
  jobs = 256,
  threads = 1024,
}
