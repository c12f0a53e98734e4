-- Plans how a product's finished tile of accumulators reaches the output, through the epilogue.
local E = require("ir.expr")
local Formula = require("kernels.text.formula")
local S = require("ir.size")
local grouped_epilogue = require("kernels.grouped_epilogue")
local index = require("kernels.text.index")
local list = require("base.list")
local loops = require("kernels.text.loops")

-- Integer tiles leave more registers free.
local LONGEST_UNROLLED_EPILOGUE = { float32 = 12, int32 = 30 }

---@param kernel Kernel
---@param node Node
---@param plan GemmPlan with its loops
---@param has_only_tiles boolean
---@return table plan for gemm/finish.c.in and for the end of the driver
return function(kernel, node, plan, has_only_tiles)
  local problem, tiling, lanes, rank = plan.problem, plan.tiling, kernel.target.lanes, #node.output.shape
  local heights, width = plan.heights, tiling.width
  -- A long epilogue needs registers itself, so the tile goes through memory and a loop.
  local finish = {
    is_long = E.cost(node.epilogue) > LONGEST_UNROLLED_EPILOGUE[plan.kind.accumulator]
      or S.high(node.output.strides[rank]) > 1,
    height = #heights == 1 and heights[1] or index.least(plan.at.height, plan.at.row_count - plan.at.top),
    unrolled = {},
    is_conv = node.kind == "conv",
  }
  local row = index.let(finish, "row", plan.at.first_row + plan.at.top)
  local column = index.let(finish, "column", plan.at.panel * width)
  local height = index.variable("height", heights[1], heights[#heights])
  local vectors = list.filter(list.range(0, tiling.tile.vectors - 1), function(v)
    return v * lanes < S.high(problem.columns)
  end)
  ---@param r IndexLike
  ---@param v IndexLike
  local function vector_at(r, v)
    local result = index.at("results", r * width + v * lanes)
    return { row = row + r, column = column + v * lanes, result = result, name = ("r%sv%s"):format(r, v) }
  end
  ---@param r IndexLike
  local function vectors_of(r)
    return list.map(vectors, function(v)
      return vector_at(r, v)
    end)
  end
  finish.each_row = loops.over("r", 0, height)
  finish.looped = vectors_of(finish.each_row.at)
  for place, limit in ipairs(finish.is_long and {} or heights) do
    local first = heights[place - 1] or 0
    local some = list.join(table.unpack(list.map(list.range(first, limit - 1), vectors_of)))
    finish.unrolled[place] = { exist = index.at_least(height, limit), vectors = some }
  end

  local own_column = index.variable("column", 0, column.high + vectors[#vectors] * lanes)
  local lanes_left = index.let(finish, "lanes", index.of(problem.columns) - own_column)
  finish.is_beyond = index.at_least(own_column, problem.columns)
  local place = {
    counters = {
      { variable = plan.at.batch, axes = problem.batch_axes },
      { variable = index.counter("row", problem.rows), axes = problem.row_axes },
      { variable = own_column, axes = { rank } },
    },
    axis = rank,
    vector = true,
    lanes = not S.quotient(problem.columns, lanes) and lanes_left or nil,
  }
  local may_group = has_only_tiles and finish.is_long and heights[#heights] * #vectors > 1
  local call = may_group and grouped_epilogue.call(node, kernel.target) or nil
  finish.statements =
    Formula.new(kernel, list.changed(place, { given = call })):store(node.output, node.epilogue):statements()
  finish.group = call ~= nil and grouped_epilogue.plan(kernel, call, place, height, #vectors, vector_at)
  return finish
end
