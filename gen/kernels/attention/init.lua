-- The kernel of attention. A task takes some rows, which are the queries of all the heads that share one
-- matrix of keys, through both products and the softmax. So it reads each key and each value once.
local Formula = require("kernels.text.formula")
local Kernel = require("kernels.kernel")
local S = require("ir.size")
local c = require("kernels.text.c")
local code = require("kernels.text.code")
local dtypes = require("ir.dtypes")
local integers = require("base.integers")
local list = require("base.list")
local loops = require("kernels.text.loops")
local spell = require("kernels.text.spell")

-- Enough rows to repay the transposing of the keys, unless their scores would take more floats than this.
local MOST_ROWS, MOST_SCORES = 48, 1 << 20
local TILE_HEIGHTS, MOST_VECTORS = { 6, 3, 2, 1 }, 8
local WIDEST_PANEL, PARTIALS, SOFTMAX_COST = 64, 16, 16

---@param kernel Kernel
---@param columns integer whole vectors
---@param dtype string of the right side
---@return string the helper that multiplies any number of rows by a panel that wide
local function multiplier(kernel, columns, dtype)
  local target = kernel.target
  local name = ("multiply_rows_by_%d_%s"):format(columns, dtype)
  return kernel:define(name, "attention/multiply", function()
    local tiles = list.map(TILE_HEIGHTS, function(height)
      local vectors = math.min(columns // target.lanes, target.registers * 3 // 4 // height)
      while columns % (vectors * target.lanes) ~= 0 do
        vectors = vectors - 1
      end
      return { height = height, vectors = vectors }
    end)
    local load = "vf_load" .. select(2, spell.vector_names(dtype))
    return { helper = name, columns = columns, type = dtypes[dtype].c, load = load, tiles = tiles }
  end)
end

---@param kernel Kernel
---@param source View
---@param axis integer along which the lanes lie
---@param is_whole boolean whether all lanes are always in use
---@return Code a vector at `from`
local function load(kernel, source, axis, is_whole)
  local lanes = not is_whole and "lanes" or nil
  return spell.vector_load("from", source.dtype, source.strides[axis], lanes, kernel.target)
end

---@param node Node
---@param _ Choices
---@param target Target
---@return Kernel
return function(node, _, target)
  local kernel, rank, lanes = Kernel.new(target, node), #node.shape, target.lanes
  local group, queries, keys = table.unpack(node.shape, rank - 2)
  local depth, width = S.high(node.input.shape[rank]), S.high(node.output.shape[rank])
  local panel = math.min(WIDEST_PANEL, MOST_VECTORS * lanes)
  local round, wide = math.max(panel, PARTIALS), integers.round_up(width, lanes)
  local longest = integers.round_up(S.high(keys), round) + PARTIALS
  local rows = math.min(S.high(group * queries), MOST_ROWS, math.max(MOST_SCORES // longest, TILE_HEIGHTS[1]))
  local outer = list.range(1, rank - 3)
  local tasks = loops.tasks(
    kernel,
    { "matrix", list.pick(node.shape, outer) },
    { "first_row", group * queries, rows }
  )
  local counters, matrix_type = loops.rows(node.shape, outer, "matrix")
  local of_row = list.join(
    counters,
    { { variable = "head", axes = { rank - 2 } }, { variable = "query", axes = { rank - 1 } } }
  )
  local function start(source, role, place)
    local formula = Formula.new(kernel, { counters = place, vector = false })
    local statements = formula:statements(code.format("return %s;", formula:reach(source, role)))
    return { statements = statements, type = dtypes[source.dtype].c, step = source.strides[rank] }
  end
  local function along(variable, is_whole)
    local place = list.join(of_row, { { variable = variable, axes = { rank } } })
    local in_use = not is_whole and "lanes" or nil
    return Formula.new(kernel, { counters = place, axis = rank, vector = true, lanes = in_use })
  end
  local keys_lie_along = node.keys.strides[rank - 1] == 1 or lanes == 1
  local stages_values = node.values.strides[rank] ~= 1 or wide ~= width
  local plan = {
    tasks = tasks,
    matrix_type = matrix_type,
    query = start(node.input, "queries", of_row),
    key = start(node.keys, "keys", counters),
    value = start(node.values, "values", counters),
    group = group,
    all_rows = group * queries,
    most_rows = rows,
    key_count = keys,
    depth = depth,
    width = width,
    wide = wide,
    panel = panel,
    round = round,
    keys_lie_along = keys_lie_along,
    stages_values = stages_values,
    key_scale = node.key_scale and c.literal("float32", node.key_scale) or false,
    largest = c.literal("float32", node.allows_no_key and dtypes.float32.lowest or -math.huge),
    allows_no_key = node.allows_no_key or false,
    hidden = c.literal("float32", -math.huge),
    clears_nans = node.clears_nans or false,
    distances = loops.halves(lanes),
    multiply_keys = multiplier(kernel, panel, "float32"),
    multiply_values = multiplier(kernel, wide, stages_values and "float32" or node.values.dtype),
  }
  plan.query.load = load(kernel, node.input, rank, depth % lanes == 0)
  plan.key.load =
    load(kernel, node.keys, keys_lie_along and rank - 1 or rank, not keys_lie_along and depth % lanes == 0)
  plan.value.load = load(kernel, node.values, rank, wide == width)
  plan.key.pitch, plan.value.pitch = node.keys.strides[rank - 1], node.values.strides[rank - 1]
  plan.deep = integers.round_up(depth, lanes)
  local score = along("key", false)
  plan.score = score:statements(code.format("return %s;", score:value(node.score)))
  plan.finish = along("column", wide == width):store(node.output, node.epilogue):statements()
  local function floats(name, height, length, contents)
    return kernel:scratch(
      4 * height * length,
      name,
      ("float32 [%d][%d], %s"):format(height, length, contents)
    )
  end
  plan.queries = floats("queries", rows, plan.deep, "those of the task")
  plan.staged =
    floats("staged", panel, math.max(plan.deep, wide), "a panel of keys, transposed, or of values")
  plan.sums = floats("sums", rows, wide, "of the weighted values")
  plan.scores = floats("scores", rows, longest, "which become the weights")
  kernel:name_sizes(keys, "key_count", queries, "query_count")
  kernel.macs = S.high(list.product(node.shape)) * (depth + width)
  -- A key that is read for few rows costs its trip from memory.
  kernel.work = list.product(list.pick(node.shape, outer)) * keys * (queries * group + TILE_HEIGHTS[1])
  kernel.cycles = S.high(kernel.work) / lanes * ((depth + width) / 2 + SOFTMAX_COST)
  kernel.method = ("up to %d rows at a time, %d for each query, by panels of %d keys"):format(
    rows,
    group,
    panel
  )
  return kernel:expand("attention/attention", plan)
end
