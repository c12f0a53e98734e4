-- The most that ingot accepts of a model, well above what real ones need. docs/operators.md's table is made
-- from the comments here.

return {
  -- An `.onnx` file, without its external data. Protocol Buffers sets this one
  file_bytes = (1 << 31) - 1,
  -- The parser's memory, and what is decoded of a `.tflite` file, as a multiple of the file's size
  parser_growth = 10,
  -- The parser's memory on top of that
  parser_extra_bytes = 1 << 28,
  -- Nodes, with those of subgraphs, function calls and inlined functions
  nodes = 500000,
  -- Inputs, outputs and attributes of those nodes, and the graphs' own inputs, outputs and constants
  connections = 5000000,
  -- Subgraphs and function calls, or a description's blocks, inside one another
  nesting = 32,
  -- A Loop that is compiled turn by turn, because its shapes change. Each turn counts towards `nodes`
  unrolled_turns = 4096,
  -- Nodes that such loops inside one another add, after each node's first 384 copies, or 3 for each turn
  nested_unrolling = 2048,
  -- Axes of a tensor
  rank = 16,
  -- The choices of a `--dynamic_*` flag
  gears = 100,
  -- A size in one of those
  gear_size = (1 << 31) - 1,
  -- The end of a range in `--dim` or `--input_shape`
  range_bound = (1 << 31) - 1,
  -- One tensor
  tensor_bytes = 1 << 36,
  -- All sparse tensors once they are dense, as a multiple of their values' bytes
  sparse_growth = 1024,
  -- Their bytes on top of that
  sparse_bytes = 1 << 27,
  -- Elements of one constant that the model computes, and of all seeded weights together
  fold_elements = 1 << 30,
  -- Element operations of all the constant folding in a build
  fold_work = 1 << 34,
  -- Those that are done at build time, for each byte that the model stores; see [Folding](#folding)
  fold_growth = 256,
  -- Those on top of that
  fold_budget = 1 << 24,
  -- Elements of a constant that decides a shape, such as Reshape's sizes or the input of a folded Unique
  shape_values = 1 << 16,
  -- Elements that GridSample, Resize or RoiAlign reads for one sample
  sample_corners = 256,
  -- Boxes of NonMaxSuppression. Its kernel packs a box's number and its score into 64 bits
  boxes = (1 << 32) - 1,
  -- Nodes of a tree ensemble; likewise its targets, the weights of its leaves and the members of its sets
  tree_nodes = 1 << 23,
  -- A description, a file of settings, and the header of a safetensors file
  description_bytes = 1 << 24,
  -- JSON's brackets inside one another. cJSON sets this one
  json_nesting = 1000,
  -- Nodes of a written-out graph, with each use of a block and each turn of a repetition
  written_nodes = 50000,
  -- Bytes of the values and names that writing those out makes
  expansion_work = 1 << 25,
  -- One expression in braces
  expression_bytes = 256,
  -- `-j`
  jobs = 256, -- gen/host/process.c has room for as many
  -- `--max_threads`
  threads = 1024,
}
