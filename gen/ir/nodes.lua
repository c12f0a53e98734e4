-- The kinds of node of the core graph. Each is a closed record: the verifier refuses a field that is not
-- declared here, is missing or has another type, and the printer and the walks over views follow the order.
-- A field says what a node computes, to the bit. How it does so is among its Choices.
local list = require("base.list")

---LuaLS gets the types of the fields that many kinds share.
---@class Node
---@field kind string
---@field sources SourceNode[]
---@field origin SourceNode?
---@field output View
---@field input View
---@field weights View
---@field expr Expr
---@field epilogue Expr
---@field geometry Geometry
---@field coding Coding
---@field body Node[]
---@field [string] any

---How a window slides. Each list has an entry for each spatial axis.
---@class Geometry
---@field kernel integer[]
---@field strides integer[]
---@field dilations integer[]
---@field pads Size[] before the first element; the output's shape implies those after the last

---@class Field
---@field name string
---@field type string one that the verifier knows, or the words that it may be, with bars between them
---@field words table<string, true>? those
---@field is_optional boolean

---@class NodeKind
---@field own Field[] without those that every kind has
---@field fields table<string, Field> all, by name
---@field required string[]
---@field views string[] the fields that hold views which it reads
---@field exprs string[]
---@field sized Field[] those that hold a size or an expression
---@field blocks string[] the fields that hold lists of nodes

local COMMON = {
  "kind: string",
  "sources: sources", -- the user's nodes that it came from, in the model's order
  "origin: source?", -- the one of those that its main work comes from
  "up_block: source?", -- the 3x3 convolution of the sub-pixel block that it is a part of
  "purpose: string?", -- tells its kernel from the others of the same origin
  "rules: strings?", -- the rewrites that made it
  "obstacle: record?", -- the Obstacle that keeps it in the scalar tier
  "is_exact: boolean?", -- no rewrite may change its bits, whatever the settings
}

---@param declaration string "name: type", and a question mark if it may be absent
---@return Field
local function parse(declaration)
  local name, type, mark = declaration:match("^([%w_]+): ([%w_|]+)(%??)$")
  local words = {}
  for word in type:gmatch("[^|]+") do
    words[word] = true
  end
  return { name = name, type = type, words = type:find("|") and words, is_optional = mark == "?" }
end

---@param declarations string[]
---@return NodeKind
local function record(declarations)
  local own = list.map(declarations, parse)
  local kind = { own = own, fields = {}, required = {}, views = {}, exprs = {}, blocks = {}, sized = {} }
  local by_type = { view = kind.views, expr = kind.exprs, block = kind.blocks }
  for _, field in ipairs(list.join(list.map(COMMON, parse), own)) do
    kind.fields[field.name] = field
    list.extend(kind.required, { not field.is_optional and field.name or nil })
    list.extend(kind.sized, { (field.type == "size" or field.type == "expr") and field or nil })
    list.extend(field.name ~= "output" and by_type[field.type] or {}, { field.name })
  end
  return kind
end

---@type table<string, NodeKind>
return {
  -- output = expr
  map = record({ "output: view", "expr: expr" }),

  -- output = epilogue(expr combined over the trailing axes of `shape`). An epilogue turns a node's result
  -- into its output, over the output's shape
  reduce = record({
    "combine: add|mul|max|min|first_max|first_min|last_max|last_min", -- the last four give a position
    "shape: sizes", -- the output's axes, then the reduced ones
    "is_folded: boolean?", -- it takes 16 partial sums even for fewer terms, so zeros at the end change no bit
    "output: view",
    "expr: expr",
    "epilogue: expr",
  }),

  -- output = expr combined so far along the last axis
  scan = record({ "combine: add|mul|max|min", "output: view", "expr: expr" }),

  -- output = the first positions of a stable sort of input along the last axis, with NaN as the largest
  sort = record({ "descending: boolean", "output: view", "input: view" }),

  -- output[address] = expr, or its combination with what is there, in row-major order
  scatter = record({
    "combine: add|mul|max|min?",
    "output: view",
    "expr: expr",
    "address: expr", -- the element offset that it adds to its output's
  }),

  -- The next three compute in float32, unless they have a `zero`. Then the input is uint8 and counts as its
  -- difference from that one uint8, so that padding adds nothing. The weights are int8, or in a window also
  -- int16, and the result is the exact sum as int32, modulo 2^32. A maximum is that of the bytes themselves.

  -- input [N, spatial..., C] combined over each window, channel by channel
  window = record({
    "combine: add|max|fma",
    "geometry: geometry",
    "output: view",
    "input: view",
    "weights: view?", -- [kernel..., C], for "fma"
    "zero: view?",
    "epilogue: expr",
  }),

  -- input [..., M, K] times weights [..., K, N]
  matmul = record({
    "coding: record?", -- a Coding, where a product of floats has weights [..., words, N] of packed levels
    "strassen_pairs: integer?", -- the pairs of rows in a block, if it uses that algorithm
    "output: view",
    "input: view",
    "weights: view",
    "loudness: view?", -- [K] for that algorithm: the mean square of each row of the weights, over that of all
    "scales: view?", -- [..., blocks, N] of those, like the next
    "zeros: view?",
    "zero: view?",
    "epilogue: expr",
  }),

  -- input [N, spatial..., G, C] with weights [G, taps x C, M] gives [N, spatial..., G, M]
  conv = record({
    "geometry: geometry",
    "winograd: integers?", -- the tile of outputs along its last two row axes, if it uses that algorithm
    "faint_channels: integers?", -- of that input, from 0: those whose weights are far below the largest
    "is_for_small_maps: boolean?", -- it takes the place of a conv with that algorithm in some runs
    "stacked_halves: integer?", -- how many halves of its weights it has side by side
    "gated_dtype: string?", -- which the product of the input and the gate is rounded to
    "reads_low_half: boolean?", -- it takes what that rounding leaves of the product
    "coding: record?", -- as for a matmul, with its scales and zeros
    "output: view",
    "input: view",
    "weights: view",
    "scales: view?",
    "zeros: view?",
    "zero: view?",
    "gate: view?", -- multiplies the input of a direct conv; of that shape, and the same for every pixel
    "epilogue: expr",
  }),

  -- output = epilogue(softmax(score(input x transposed keys)) x values), with the bits of those nodes. The
  -- axes are [..., heads, rows, columns], and keys and values are the same for all of those heads
  attention = record({
    "shape: sizes", -- of the scores
    "allows_no_key: boolean?", -- a row of only minus infinity has weights of 0
    "clears_nans: boolean?", -- so does one whose weights are NaN
    "output: view",
    "input: view",
    "keys: view",
    "values: view",
    "score: expr", -- from the first product's result
    "key: expr", -- from an element of the keys, which it may scale and round
    "weight: expr", -- from the softmax's result, which it may round
    "value: expr", -- the same for an element of the values
    "epilogue: expr",
  }),

  -- body once for each point of `space`
  loop = record({
    "space: space",
    "parallel: boolean?", -- the iterations are independent
    "by_lines: boolean?", -- the body is a chain of layers, and the kernel chooses the bands
    "total: size?", -- rows, which the last axis of the space counts in bands of at most `length`
    "length: size?",
    "symbol: size?", -- has the count of a band's rows, for the body
    "start: size?", -- a symbol too, which has the number of a band's first row
    "condition: view?", -- a bool: it stops early once this is false
    "body: block",
  }),

  -- body if the condition holds, which is given as for a check
  branch = record({ "condition: view?", "holds: size?", "body: block", "otherwise: block" }),

  -- ends the run with an error unless the condition holds
  check = record({
    "status: EXTENT_EXCEEDED|SHAPE_MISMATCH|INDEX_OUT_OF_RANGE?",
    "misfit: string?", -- without a status: the subgraph that cannot run, and why
    "condition: view?",
    "holds: size?", -- in place of that: 1 or 0
    "fault: string?", -- what is wrong with the sizes where it is 0
  }),

  -- gives a symbol the value of input, which is one integer, for the nodes after it
  measure = record({ "symbol: size", "input: view" }),

  -- output [room + 1, rank] = the coordinates of input's true elements; the last row starts with their count
  find = record({ "output: view", "input: view" }),

  -- output = [room + 1, 3] with the batch, class and box of what non-maximum suppression keeps, counted
  -- likewise; then space to work in: an element for each box, and three for each that a class may keep
  suppress = record({
    "room: integer",
    "has_centres: boolean",
    "output: view",
    "input: view", -- the scores
    "boxes: view",
    "most_kept: size", -- for each class
    "most_overlap: view",
    "least_score: view?",
  }),

  -- output [5, N], for the distinct ones among the at most N rows of input [rows, width] = the first row of
  -- each, the one that each row is, how often each occurs, their count, and room to work in
  group = record({ "sorted: boolean", "output: view", "input: view" }),

  -- output [rows, targets] = the weights of the leaves that each row of input reaches, combined in float64
  -- in the order of the trees. The tables are constants, from ops/forest/tables.lua
  forest = record({
    "combine: add|min|max",
    "first_set: integer?", -- the first column that is tested against sets
    "is_single: boolean", -- each leaf holds its one weight itself
    "output: view",
    "input: view",
    "records: view",
    "groups: view",
    "columns: view?",
    "lists: view?",
  }),

  -- output = an RGB frame of those sides, resized; input is the frame, or the lines of a first pass
  resize = record({
    "resizing: record",
    "output: view",
    "input: view",
    "frame_height: size",
    "frame_width: size",
  }),

  -- output = input [H, W], scaled
  enlarge = record({
    "output: view",
    "input: view",
    "lookup: view?", -- what it writes for each value
  }),

  -- output = the figures of probe.lua: the reference's range, and how far the other is from it
  probe = record({
    "output: view",
    "actual: view",
    "reference: view",
  }),
}
