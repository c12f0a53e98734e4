-- A product of queries and keys, the softmax of its scores and the product with the values become one node,
-- with the same bits. It reads keys and values where they lie, behind any copy that repeats, scales or
-- rounds them. It keeps every rounding of a narrow mode.
local E = require("ir.expr")
local S = require("ir.size")
local compose = require("optimise.fusion.compose")
local dtypes = require("ir.dtypes")
local graph = require("ir.graph")
local list = require("base.list")
local rewrite = require("optimise.rewrite")
local tensor = require("ir.tensor")
local tier = require("ir.expr.tier")
local view = require("ir.view")

local RULE = { name = "fuse_attention", exact = true, kinds = { "matmul" }, forwards = true }
-- Enough for a softmax with a scale, masks, a cap and a test for NaN, each of which may be rounded.
local MOST_STEPS = 32
local LARGEST_HEAD = 1024
local RESULT = E.result("float32")

---The nodes from the first product to the second.
---@class AttentionBlock
---@field last Node
---@field first Node?
---@field makers table<Tensor, Node|false> of the tensors that follow from the first product
---@field members Node[]
---@field max Node?
---@field add Node?

---@param node Node
---@return boolean whether it multiplies floats that a run gives, and stores the sums as they are
local function is_plain_product(node)
  return node.kind == "matmul"
    and not (node.coding or node.zero or node.weights:is_constant())
    and node.epilogue == RESULT
    and node.output.dtype == "float32"
end

---With a fixed number of keys, the nodes apart may leave out roundings, so they stay apart.
---@param block AttentionBlock
---@param dtype string
---@return boolean
local function may_round(block, dtype)
  return dtypes[dtype].compute == "float32" and S.is_symbolic(graph.terms(block.last))
end

---@param block AttentionBlock takes the nodes that it finds
---@param subject Tensor
---@param uses Uses
---@param steps integer
---@return boolean whether the tensor follows from the first product
local function trace(block, subject, uses, steps)
  if block.makers[subject] ~= nil then
    return block.makers[subject] ~= false
  end
  local node, scores = steps > 0 and uses:producer(subject, block.last), block.last.input
  local is_whole = subject.size == scores:count()
  local follows = false
  local is_float = subject.dtype == "float32"
    or node and node.kind == "map" and may_round(block, subject.dtype)
  if not (node and node.output:is_contiguous() and (is_float or subject.dtype == "bool")) then
    follows = false
  elseif node.kind == "matmul" then
    follows = is_whole and not block.first and is_plain_product(node)
    block.first = follows and node or block.first
  elseif node.kind == "map" and is_whole or node.kind == "reduce" and node.epilogue == RESULT then
    for _, read in ipairs(E.views(node.expr)) do
      follows = trace(block, read.tensor, uses, steps - 1) or follows
    end
  end
  block.makers[subject] = follows and node
  if follows and node then
    table.insert(block.members, node)
    block[node.combine or node.kind] = node.combine and node
  end
  return follows
end

---@param expr Expr
---@param may_scale boolean
---@param block AttentionBlock
---@return Expr what that only rounds or scales
local function unwrapped(expr, may_scale, block)
  local first, second = table.unpack(expr.args)
  local inner = expr.op == "narrow" and may_round(block, expr.to) and first
    or expr.op == "mul" and may_scale and (first.value and second or second.value and first)
  return inner and unwrapped(inner, may_scale, block) or expr
end

---@param source View keys or values, as a product reads them
---@param may_scale boolean
---@param block AttentionBlock
---@param uses Uses
---@return View earliest that has the same elements, perhaps with its leading axes split
---@return Expr change that has been made to each since
---@return Node[] copies
local function before_copies(source, may_scale, block, uses)
  local copies, change, matrix = {}, RESULT, list.slice(source.shape, #source.shape - 1)
  while true do
    local copy = uses:producer(source.tensor, block.last)
    local output = view.dense(tensor.new("temporary", "", "float32", source:count()), source.shape)
    local reader = { kind = "map", output = output, expr = E.load(source) }
    local joined = copy and copy.kind == "map" and compose.as_prologue(copy, reader, E.cast)
    local read = joined and unwrapped(joined.expr, may_scale, block)
    local earlier = read and read.op == "load" and read.view
    if
      not (joined and read and earlier and list.equal(list.slice(earlier.shape, #earlier.shape - 1), matrix))
    then
      return source, change, copies
    end
    change = E.replace(change, RESULT, E.replace(joined.expr, read, RESULT))
    source, copies[#copies + 1] = earlier, copy
  end
end

---@param source View [..., rows, columns]
---@param matrices Size[]
---@return View? with those leading axes
local function over_matrices(source, matrices)
  local shape = list.join(matrices, list.slice(source.shape, #source.shape - 1))
  return list.product(shape) == source:count() and source:try_reshape(shape) or nil
end

---@param keys View
---@param values View
---@return Size[] leading axes, the last of which counts the heads that share their keys and values
local function matrices_of(keys, values)
  local function leading(source)
    return list.without(list.slice(source.shape, 1, #source.shape - 2), { 1 })
  end
  local matrices = leading(#leading(keys) < #leading(values) and values or keys)
  local is_group = math.type(matrices[#matrices])
    and list.all({ keys, values }, function(source)
      local shaped = over_matrices(source, matrices)
      return shaped and shaped.strides[#matrices] == 0
    end)
  matrices = is_group and matrices or list.join(matrices, { 1 })
  return #matrices == 1 and { 1, matrices[1] } or matrices
end

---@param root Expr of a member
---@param block AttentionBlock
---@param shape Size[] of the scores
---@return Expr? the same over that shape, from the first product's result and the two reductions'
local function inlined(root, block, shape)
  local fits = true
  local shaped = E.map_views(root, function(source)
    local reshaped = source:count() == list.product(shape) and source:try_reshape(shape)
    fits = fits and reshaped and true or false
    return reshaped or source
  end)
  local whole = E.substitute(shaped, function(expr)
    local maker = fits and expr.view and block.makers[expr.view.tensor]
    if not maker or maker.kind == "reduce" then
      return nil
    end
    local is_in_place = expr.op == "load" and expr.view:is_contiguous() and expr.view.offset == 0
    local value = is_in_place and (maker == block.first and RESULT or inlined(maker.expr, block, shape))
    fits = value and true or false
    return value and E.cast(value, maker.output.dtype) or nil
  end)
  return fits and whole or nil
end

---@param weights Expr
---@param block AttentionBlock
---@return Expr? the same without the test, if they are zero where they would be NaN
local function uncleared(weights, block)
  local test = unwrapped(weights, false, block)
  local kept = test.args[#test.args]
  local is_test = kept
    and kept.dtype == "float32"
    and (test == E.keep(E.bnot(E.is_nan(kept)), kept) or test == E.where(E.is_nan(kept), 0, kept))
  return is_test and E.replace(weights, test, kept) or nil
end

---@param block AttentionBlock
---@param shape Size[] of the scores
---@return table? the fields that say how the block weighs its values, if that is by a softmax of rows
local function softmax_of(block, shape)
  local keys = shape[#shape]
  local function of_row(reduction)
    local rows = view.dense(reduction.output.tensor, list.slice(shape, 1, #shape - 1))
    return graph.terms(reduction) == keys and E.load(rows:insert_axis(#shape, keys))
  end
  local largest, sum, score = of_row(block.max), of_row(block.add), inlined(block.max.expr, block, shape)
  local weights = inlined(E.load(block.last.input), block, shape)
  if not (largest and sum and score and weights) or tier.obstacle(score, #shape) then
    return nil
  end
  local with_nans = uncleared(weights, block)
  weights = with_nans or weights
  for _, allows_no_key in ipairs({ false, true }) do
    local power =
      E.exp_of_negative(score - (allows_no_key and E.max(largest, dtypes.float32.lowest) or largest))
    local share = power / (allows_no_key and E.where(E.eq(sum, 0), 1, sum) or sum)
    if inlined(block.add.expr, block, shape) == power and unwrapped(weights, false, block) == share then
      local weight = E.replace(weights, share, RESULT)
      return { score = score, weight = weight, allows_no_key = allows_no_key, clears_nans = with_nans ~= nil }
    end
  end
  return nil
end

---@param last Node
---@param uses Uses
---@return AttentionBlock? if nothing else needs its scores
local function block_before(last, uses)
  local block = { last = last, makers = {}, members = {} }
  local is_found = is_plain_product(last) and trace(block, last.input.tensor, uses, MOST_STEPS)
  local all = list.join(block.members, { last })
  local is_private = is_found
    and #list.filter_by(block.members, "kind", "reduce") == 2
    and not block.makers[last.weights.tensor]
    and list.all(block.members, function(member)
      return uses:readers_among(member.output.tensor, all)
    end)
  return is_private and block.max and block.add and block.add.is_folded and block or nil
end

---@param last Node a product
---@param uses Uses
---@param entry Entry
---@return Edit?
local function fused(last, uses, entry)
  local block, settings = block_before(last, uses), entry.settings.fusion
  if not (block and settings.is_on and settings.reduce) then
    return nil
  end
  local first = assert(block.first)
  local keys, key, key_copies = before_copies(first.weights, true, block, uses)
  local values, value, value_copies = before_copies(last.weights, false, block, uses)
  local matrices, scores = matrices_of(keys, values), list.slice(first.output.shape, #first.output.shape - 1)
  local shape = list.join(matrices, scores)
  local node = {} ---@type table<string, any>
  for field, source in pairs({ input = first.input, keys = keys, values = values, output = last.output }) do
    node[field] = over_matrices(source, matrices)
    if not node[field] or dtypes[source.dtype].compute ~= "float32" then
      return nil
    end
  end
  local sizes = { node.input.shape[#shape], node.output.shape[#shape] }
  local fits = list.equal(scores, list.slice(last.input.shape, #last.input.shape - 1))
    and S.are_fixed(sizes)
    and math.max(table.unpack(sizes)) <= LARGEST_HEAD
  local softmax = fits and softmax_of(block, shape)
  if not softmax then
    return nil
  end
  list.merge(node, softmax)
  node.keys, node.key, node.value = node.keys:move_axis(#shape, #shape - 1), key, value
  node.kind, node.origin, node.shape, node.epilogue = "attention", last.origin, shape, RESULT
  rewrite.inherit(node, list.join(block.members, key_copies, value_copies, { last }), RULE.name)
  local edit = { [last] = { node } }
  for _, member in ipairs(block.members) do
    edit[member] = {}
  end
  return #node.sources <= settings.max_fusion_size and edit or nil
end

return rewrite.pass(RULE, fused)
