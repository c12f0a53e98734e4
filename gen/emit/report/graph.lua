-- Lays out the report's graph: a box for each kernel call, top to bottom, with a chip for each of its nodes.
local list = require("base.list")
local tensor = require("ir.tensor")

local LEFT, CHIP_WIDTH, CHIP_HEIGHT, CHIPS_IN_A_ROW = 170, 164, 24, 6
local HEADING, PADDING, GAP = 22, 6, 14
-- A tensor that many calls fill and many read would otherwise get an edge for every pair.
local MOST_REPEATED_EDGES = 8

---@class GraphBox
---@field x integer
---@field y integer
---@field width integer
---@field height integer
---@field chips { x: integer, y: integer, node: SourceNode }[]

---@param program Program
---@return { from: integer, to: integer, path: string? }[] edges between calls, counted from 1
local function data_flow(program)
  local edges, writers, drawn = {}, {}, {}
  for to, call in ipairs(program.schedule.calls) do
    local operands, is_joined = program.schedule.kernels[call].operands, {}
    for _, operand in ipairs(operands) do
      local root = tensor.root(operand.tensor)
      local earlier = not operand.is_written and writers[root]
      if earlier then
        for place = math.max((drawn[root] or 0) - MOST_REPEATED_EDGES, 0) + 1, #earlier do
          local from = earlier[place]
          edges[#edges + 1] = not is_joined[from] and { from = from, to = to } or nil
          is_joined[from] = true
        end
        drawn[root] = #earlier
      end
    end
    for _, operand in ipairs(operands) do
      if operand.is_written then
        list.append_at(writers, tensor.root(operand.tensor), to)
      end
    end
  end
  return edges
end

---@param call Node
---@param top integer
---@return GraphBox
local function box_of(call, top)
  local chips = list.map(call.sources, function(node, place)
    return {
      x = LEFT + PADDING + (place - 1) % CHIPS_IN_A_ROW * CHIP_WIDTH,
      y = top + HEADING + (place - 1) // CHIPS_IN_A_ROW * CHIP_HEIGHT,
      node = node,
    }
  end)
  local height = HEADING + (#chips + CHIPS_IN_A_ROW - 1) // CHIPS_IN_A_ROW * CHIP_HEIGHT + 2
  return { x = LEFT, y = top, width = CHIPS_IN_A_ROW * CHIP_WIDTH + PADDING, height = height, chips = chips }
end

---@param from GraphBox
---@param to GraphBox
---@param distance integer in calls
---@return string path straight down to a neighbour, else round the left side
local function edge_path(from, to, distance)
  if distance == 1 then
    return ("M%d %dV%d"):format(LEFT + CHIP_WIDTH // 2, from.y + from.height, to.y)
  end
  local lane = 10 + (LEFT - 10) * 8 // (8 + distance)
  return ("M%d %dH%dV%dH%d"):format(LEFT, from.y + from.height - 8, lane, to.y + 10, LEFT)
end

---@param program Program
---@return table drawing
return function(program)
  local boxes, top = {}, 1
  for index, call in ipairs(program.schedule.calls) do
    boxes[index] = box_of(call, top)
    top = top + boxes[index].height + GAP
  end
  local edges = data_flow(program)
  for _, edge in ipairs(edges) do
    edge.path = edge_path(boxes[edge.from], boxes[edge.to], edge.to - edge.from)
  end
  local chip = { width = CHIP_WIDTH - PADDING, height = CHIP_HEIGHT - 4 }
  return { boxes = boxes, edges = edges, height = top, chip = chip }
end
