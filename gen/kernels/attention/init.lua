-- The kernel of attention. A task takes some rows, which are the queries of all the heads that share one
-- matrix of keys, through both products and the softmax. So it reads each key and each value once.
local Formula = require("kernels.text.formula")
local Kernel = require("kernels.kernel")
local S = require("ir.size")
local c = require("kernels.text.c")
local code = require("kernels.text.code")
local dtypes = require("ir.dtypes")
local index = require("kernels.text.index")
local integers = require("base.integers")
local is_masked = require("kernels.attention.masks")
local list = require("base.list")
local loops = require("kernels.text.loops")
local spell = require("kernels.text.spell")

-- Enough rows to repay the transposing of the keys, unless their scores would take more floats than this.
local MOST_ROWS, MOST_SCORES = 48, 1 << 20
-- A long sequence takes twice as many, and still has tasks for every thread.
local LONG_SEQUENCE = 16 * MOST_ROWS
-- The floats of a matrix's keys and values that may stay in scratch, and the keys that a tile then takes.
local MOST_KEPT, KEPT_STRETCH = 1 << 18, 512
local TILE_HEIGHTS, MOST_VECTORS, WIDEST_PANEL = { 6, 3, 2, 1 }, 8, 64
-- The sums of up to this many heads fit in registers beside a square of keys.
local LARGEST_DIRECT_GROUP = 8
local FEWEST_SEARCHED_ROWS, PARTIALS, SOFTMAX_COST = 12, 16, 16

---The queries, the keys or the values, as the templates see them.
---@class AttentionSide
---@field name string
---@field type string
---@field size integer of a row
---@field pitch Size from row to row
---@field step Size along a row
---@field load Code a vector of a row, at `from`
---@field statements Piece[]? that return where a task's start

---@param kernel Kernel
---@param source View
---@param name string
---@param counters Counter[]
---@return AttentionSide
local function side_of(kernel, source, name, counters)
  local formula, rank = Formula.new(kernel, { counters = counters, vector = false }), #source.shape
  local size, step = S.high(source.shape[rank]), source.strides[rank]
  local lanes = size % kernel.target.lanes ~= 0 and "lanes" or nil
  return {
    name = name,
    type = dtypes[source.dtype].c,
    size = size,
    pitch = source.strides[rank - 1],
    step = step,
    load = spell.vector_load("from", source.dtype, step, lanes, kernel.target),
    statements = formula:statements(code.format("return %s;", formula:reach(source, name))),
  }
end

---@param kernel Kernel
---@param columns integer whole vectors
---@param dtype string of the panel
---@param stored View? that the next panel is fetched from; without one, the rows are many
---@return string the helper that multiplies any number of rows by a panel that wide
local function multiplier(kernel, columns, dtype, stored)
  local target, bytes = kernel.target, stored and dtypes[stored.dtype].bytes or 0
  local name = ("multiply_by_%d_%s"):format(columns, dtype)
    .. (stored and ("_fetching_%d_bits"):format(8 * bytes) or "")
  local tiles = list.map(stored and TILE_HEIGHTS or { TILE_HEIGHTS[1], 1 }, function(height)
    local vectors = math.min(MOST_VECTORS, target.registers * 3 // 4 // height)
    while columns % (vectors * target.lanes) ~= 0 do
      vectors = vectors - 1
    end
    return {
      height = height,
      vectors = vectors,
      lines = integers.ceil_div(vectors * target.lanes * bytes, 64),
    }
  end)
  return kernel:define(name, "attention/multiply", {
    helper = name,
    type = dtypes[dtype].c,
    bytes = stored and bytes or false,
    next_parameter = code.format(stored and ", const void *next" or ""),
    load = "vf_load" .. select(2, spell.vector_names(dtype)),
    tiles = tiles,
  })
end

---Adds how the keys and the values reach the products.
---@param plan table
---@param kernel Kernel
local function add_products(plan, kernel)
  local node, target = kernel.node, kernel.target
  local key, value = plan.key, plan.value
  plan.deep, plan.wide =
    integers.round_up(key.size, target.lanes), integers.round_up(value.size, target.lanes)
  plan.keys_lie_along = key.pitch == 1 or target.lanes == 1
  plan.load_keys = plan.keys_lie_along
      and spell.vector_load("from", node.keys.dtype, key.pitch, "lanes", target)
    or key.load
  plan.keys_have_gaps = key.pitch ~= key.size
  plan.transposes, plan.lead = not plan.keys_lie_along, math.max(plan.panel // 2, target.lanes)
  local is_one_query = not plan.keeps
    and plan.group <= math.min(LARGEST_DIRECT_GROUP, plan.most_rows)
    and S.equal(plan.all_rows, plan.group)
  plan.has_one_query, plan.has_many_queries = is_one_query ~= false, is_one_query ~= true
  plan.is_one_query = S.is_symbolic(is_one_query) and index.less(plan.all_rows, plan.group + 1)
    or is_one_query
  plan.are_many_queries = S.is_symbolic(is_one_query) and index.less(plan.group, plan.all_rows)
    or not is_one_query
  plan.stages_values = plan.keeps or value.step ~= 1 or plan.wide ~= value.size or node.value.op ~= "result"
  local fetched = plan.keeps and {} or node
  plan.multiply_keys = plan.has_many_queries and multiplier(kernel, plan.panel, "float32", fetched.keys)
  plan.multiply_values =
    multiplier(kernel, plan.wide, plan.stages_values and "float32" or node.values.dtype, fetched.values)
  local may_search = plan.most_rows >= FEWEST_SEARCHED_ROWS and key.step == 1 and value.step == 1
  local queries = {
    name = "queries",
    type = "float",
    size = plan.deep,
    pitch = plan.deep,
    load = code.format("vf_load(from)"),
  }
  plan.sides, plan.fewest_rows =
    may_search and is_masked(node) and { queries, key, value }, FEWEST_SEARCHED_ROWS
end

---@param plan table
---@param kernel Kernel
---@param counters Counter[] of a row
local function add_formulas(plan, kernel, counters)
  local node, rank = kernel.node, #kernel.node.shape
  local function along(variable, lanes)
    local place = list.join(counters, { { variable = variable, axes = { rank } } })
    return Formula.new(kernel, { counters = place, axis = rank, vector = true, lanes = lanes })
  end
  local function returned(expr)
    local formula = along("key", "lanes")
    return formula:statements(code.format("return %s;", formula:value(expr)))
  end
  plan.score, plan.changes = returned(node.score), {}
  for _, field in ipairs({ "key", "weight", "value" }) do
    plan["changes_" .. field] = node[field].op ~= "result"
    plan.changes[#plan.changes + 1] = plan["changes_" .. field]
        and { of = field, statements = returned(node[field]) }
      or nil
  end
  plan.finish = along("column", plan.wide ~= plan.value.size and "lanes" or nil)
    :store(node.output, node.epilogue)
    :statements()
  plan.hidden = c.literal("float32", -math.huge)
  plan.largest = node.allows_no_key and c.literal("float32", dtypes.float32.lowest) or plan.hidden
  plan.allows_no_key, plan.clears_nans = node.allows_no_key or false, node.clears_nans or false
  plan.stretches = { { fewest = PARTIALS, is_last = false }, { fewest = 1, is_last = true } }
  plan.distances = loops.halves(kernel.target.lanes)
end

---@param node Node
---@param longest integer a row of scores
---@return integer rows of a task
---@return boolean whether a worker keeps all of a matrix's keys and values staged, for its next tasks
local function cut(node, longest)
  local rank, height = #node.shape, TILE_HEIGHTS[1]
  local group, queries, keys = table.unpack(node.shape, rank - 2)
  local all_rows, terms = group * queries, S.high(node.keys.shape[rank] + node.values.shape[rank])
  local high = math.max(S.high(all_rows), 1)
  -- A cache may be long where the queries are few.
  local keeps = high > MOST_ROWS
    and (keys == queries or S.are_fixed({ keys, queries }))
    and S.high(keys) * terms <= MOST_KEPT
  local most = not keeps and S.low(all_rows) >= LONG_SEQUENCE and 2 * MOST_ROWS or MOST_ROWS
  most = math.min(most, math.max(MOST_SCORES // longest, height))
  local even = integers.round_up(integers.ceil_div(high, integers.ceil_div(high, most)), height)
  return math.min(high, most, S.is_symbolic(all_rows) and most or even), keeps
end

---@param node Node
---@param _ Choices
---@param target Target
---@return Kernel
return function(node, _, target)
  local kernel, rank = Kernel.new(target, node), #node.shape
  local group, queries, keys = table.unpack(node.shape, rank - 2)
  local panel = math.min(WIDEST_PANEL, MOST_VECTORS * target.lanes)
  local round = math.max(panel, PARTIALS)
  local longest, all_rows = integers.round_up(S.high(keys), round) + PARTIALS, group * queries
  local matrices = list.slice(node.shape, 1, rank - 3)
  local rows, keeps = cut(node, longest)
  local of_matrix, matrix_type = loops.rows(node.shape, list.range(1, rank - 3), "matrix")
  local of_row = list.join(
    of_matrix,
    { { variable = "head", axes = { rank - 2 } }, { variable = "query", axes = { rank - 1 } } }
  )
  ---@type table<string, any>
  local plan = {
    tasks = loops.tasks(kernel, { "matrix", matrices }, { "first_row", all_rows, rows }),
    matrix_type = matrix_type,
    query = side_of(kernel, node.input, "queries", of_row),
    key = side_of(kernel, node.keys, "keys", of_matrix),
    value = side_of(kernel, node.values, "values", of_matrix),
    group = group,
    all_rows = all_rows,
    most_rows = rows,
    key_count = keys,
    panel = panel,
    round = round,
    keeps = keeps,
    stretch = keeps and KEPT_STRETCH or panel,
  }
  add_products(plan, kernel)
  add_formulas(plan, kernel, of_row)
  local kept_keys = longest - PARTIALS
  for _, region in ipairs({
    { "queries", rows, plan.deep, "those of the task" },
    keeps
        and { "staged", kept_keys, plan.deep + plan.wide, "the keys in transposed panels, then the values" }
      or { "staged", panel, math.max(plan.deep, plan.wide), "a panel of keys, transposed, or of values" },
    { "sums", rows, plan.wide, "of the weighted values" },
    { "scores", rows, longest, "which become the weights" },
  }) do
    local name, height, length = table.unpack(region --[[@as any[] ]])
    plan[name] =
      kernel:scratch(4 * height * length, name, ("float32 [%d][%d], %s"):format(table.unpack(region, 2)))
  end
  local terms = plan.key.size + plan.value.size
  kernel:name_sizes(keys, "key_count", queries, "query_count")
  kernel.macs = S.high(list.product(node.shape)) * terms
  -- Fetching and transposing a key takes as long as a tile of rows.
  kernel.work = list.product(matrices) * keys * (all_rows + TILE_HEIGHTS[1])
  kernel.cycles = S.high(kernel.work) / target.lanes * (terms / 2 + SOFTMAX_COST)
  kernel.method = ("up to %d rows at a time, %d for each query, by panels of %d keys"):format(
    rows,
    group,
    panel
  )
  return kernel:expand("attention/attention", plan)
end
