-- The kernel of tree ensembles. A row walks a group of trees at once, without a branch for any test of order,
-- and a block of rows goes through one group before the next, while that is in the cache.
local Formula = require("kernels.text.formula")
local Kernel = require("kernels.kernel")
local S = require("ir.size")
local c = require("kernels.text.c")
local dtypes = require("ir.dtypes")
local graph = require("ir.graph")
local index = require("kernels.text.index")
local list = require("base.list")
local loops = require("kernels.text.loops")

local MOST_ROWS, MOST_BLOCK_BYTES, CYCLES_FOR_A_TREE = 64, 1 << 16, 20

---@param node Node
---@param _ Choices
---@param target Target
---@return Kernel
return function(node, _, target)
  local kernel, input, output = Kernel.new(target, node), node.input, node.output
  local word, rows, targets = dtypes[node.records.dtype], output.shape[1], S.high(output.shape[2])
  local groups, abreast = node.groups.shape[1], node.groups.shape[2] - 1
  local columns = node.columns and node.columns.shape[1] or 0
  local row_bytes = (columns + 1) * word.bytes
  local block = math.max(1, math.min(MOST_ROWS, S.high(rows), MOST_BLOCK_BYTES // (row_bytes + 8 * targets)))
  local tasks = loops.tasks(kernel, { "first_row", rows, block })
  local first_row = tasks.at.first_row
  local each_row = loops.over("row", 0, block == 1 and 1 or index.least(rows - first_row, block))
  local each_target, is_wide = loops.over("target", 0, targets), word.bytes == 8
  local function pointer(name, layout)
    return node[name] and kernel:pointer(node[name], name, layout) or false
  end
  kernel.method = ("%d trees at a time"):format(abreast)
  kernel.obstacle =
    { reason = "each row takes its own way through a tree", advice = "use fewer or lower trees" }
  kernel.cycles = S.high(rows) * groups * abreast * 1.0 * CYCLES_FOR_A_TREE
  return kernel:expand("selection/forest", {
    tasks = tasks,
    each_row = each_row,
    each_target = each_target,
    each_group = loops.over("group", 0, groups),
    walks = list.map(list.range(1, abreast), function(number)
      return { number = number }
    end),
    group_words = abreast + 1,
    type = dtypes[output.dtype].c,
    word = word.c,
    float = is_wide and "f64" or "f32",
    top = is_wide and "0x8000000000000000u" or "0x80000000u",
    infinity = is_wide and "0x7ff0000000000000u" or "0x7f800000u",
    combine = node.combine,
    identity = c.literal(output.dtype, graph.identity(node.combine, dtypes[output.dtype])),
    is_single = node.is_single,
    first_set = node.first_set or false,
    column_count = columns,
    keys_start = each_row.at * (columns + 1),
    all_keys = kernel:scratch(
      block * row_bytes,
      "all_keys",
      word.name .. " " .. c.layout({ { block, "rows" }, { columns + 1, "columns" } })
    ),
    feature = columns > 0
      and Formula.element(kernel:pointer(input, "input"), input, { first_row + each_row.at, "feature" }),
    all_results = kernel:scratch(
      block * targets * 8,
      "all_results",
      "float64 " .. c.layout({ { block, "rows" }, { targets, "targets" } })
    ),
    results_start = each_row.at * targets,
    result_place = each_row.at * targets + each_target.at,
    output = Formula.element(
      kernel:pointer(output, "output"),
      output,
      { first_row + each_row.at, each_target.at }
    ),
    records = pointer("records", "[records][column, word, next]"),
    groups = pointer("groups", "[groups][height, then each root's record]"),
    columns = pointer("columns", "[columns from 1][feature, key of a missing value]"),
    lists = pointer("lists", "lists, each after its length"),
  })
end
