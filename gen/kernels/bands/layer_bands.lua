-- The kernel of a chain of layers. A task is one band, and the maps between the layers exist only as windows
-- in scratch. A worker that goes on to the next band keeps the rows that both need.
local Kernel = require("kernels.kernel")
local S = require("ir.size")
local bands = require("kernels.bands")
local c = require("kernels.text.c")
local code = require("kernels.text.code")
local dtypes = require("ir.dtypes")
local index = require("kernels.text.index")
local integers = require("base.integers")
local list = require("base.list")
local schedule = require("kernels.bands.layer_schedule")
local tensor = require("ir.tensor")
local wording = require("base.wording")

local FEWEST_BANDS, MOST_BANDS = 8, 128
-- The windows share the second-level cache with the chain's input, output and weights.
local CACHE_SHARE, BYTES_IN_CYCLE = 0.6, 16

---@param plan Band[]
---@param parts Kernel[]
---@return number the cycles that a worker repeats, on average, when it starts somewhere in the middle
local function repeated_cycles(plan, parts)
  local cycles = 0
  for number = 2, #plan do
    for place, part in ipairs(parts) do
      local blocks = plan[number - 1].blocks[place].high + 1 - plan[number].blocks[place].low
      cycles = cycles + math.max(blocks, 0) * part.cycles / part.blocks.count
    end
  end
  return cycles / math.max(#plan - 1, 1)
end

---@param plan Band[]
---@param inner Tensor[]
---@param target Target
---@return number the cycles that go into sliding the windows, and into missing the cache if they overflow it
local function memory_cycles(plan, inner, target)
  local moved, windows, all = 0, 0, 0
  for _, owner in ipairs(inner) do
    local bytes, longest = dtypes[owner.dtype].bytes, 0
    for _, band in ipairs(plan) do
      moved = moved + (band.carried[owner].high + 1 - band.carried[owner].low) * bytes
      longest = math.max(longest, band.windows[owner].high + 1 - band.windows[owner].low)
    end
    windows, all = windows + longest * bytes, all + tensor.bytes(owner)
  end
  return (moved + all * math.max(1 - CACHE_SHARE * target.l2_bytes / windows, 0)) / BYTES_IN_CYCLE
end

---Bands whose share of the inner maps fits the cache, cut where the layers' blocks line up best.
---@param node Node
---@param target Target
---@param parts Kernel[]
---@param inner Tensor[]
---@param choices Choices
---@return Band[]
local function best_plan(node, target, parts, inner, choices)
  local bytes, best, least = 0, nil, math.huge
  for _, owner in ipairs(inner) do
    bytes = bytes + tensor.bytes(owner)
  end
  local planner = schedule.planner(
    node.body,
    list.map(parts, function(part)
      return part.blocks
    end),
    choices.is_one_task
  )
  local most = math.min(parts[#parts].blocks.count, MOST_BANDS)
  if choices.has_thin_bands then
    return planner(most)
  end
  local wanted = math.min(most, math.max(FEWEST_BANDS, integers.ceil_div(bytes, target.l2_bytes // 2)))
  for count = math.min(most, wanted * 3 // 2), math.max(1, wanted * 3 // 5), -1 do
    local plan = planner(count)
    local cycles = repeated_cycles(plan, parts) + memory_cycles(plan, inner, target)
    if cycles < least then
      best, least = plan, cycles
    end
  end
  return assert(best)
end

---Tells the reader, also in the comments on the layers, how little of a map exists.
---@param node Node
---@param parts Kernel[]
---@param owner Tensor
---@param size integer of its window, in elements
---@return string the window's layout
local function describe_window(node, parts, owner, size)
  local shape = assert(list.find(node.body, function(layer)
    return layer.output.tensor == owner
  end)).output.shape
  local row = S.high(owner.size // (shape[1] * shape[2]))
  local rows = integers.ceil_div(size, row)
  for _, operand in ipairs(list.join(table.unpack(list.field(parts, "operands")))) do
    if operand.tensor == owner then
      operand.note = ("of which only a sliding window of %s exists, in scratch"):format(
        wording.count(rows, "row")
      )
    end
  end
  return c.layout({ { rows, "rows" }, { shape[3], "columns" }, { row // shape[3], "channels" } })
end

---@param node Node
---@param parts Kernel[]
---@param plan Band[]
---@return Sweep of the one worker that takes all the bands, and so repeats no block
local function sweep_of(node, parts, plan)
  return {
    axes = 2,
    count = #plan * #parts,
    step = function(step)
      local number, place = step // #parts + 1, step % #parts + 1
      local own, before, lines = plan[number].blocks[place], plan[number - 1], parts[place].blocks.lines
      local low = math.max(own.low, before and before.blocks[place].high + 1 or 1)
      if low > own.high then
        return node.body[place], 0, -1
      end
      return node.body[place], S.high((lines(low - 1))), S.high((select(2, lines(own.high - 1))))
    end,
  }
end

---@param node Node a loop over bands of layers
---@param target Target
---@param parts Kernel[] those of its body
---@param choices Choices
---@return Kernel
return function(node, target, parts, choices)
  local images = list.product(node.space.shape)
  local kernel = bands.around(node, target, parts, S.high(images))
  local inner = list.unique(list.map(list.slice(node.body, 1, #parts - 1), function(layer)
    return layer.output.tensor
  end))
  local plan = best_plan(node, target, parts, inner, choices)
  local maps = list.map(inner, function(owner, place)
    local longest = 0
    for _, band in ipairs(plan) do
      longest = math.max(longest, band.windows[owner].high + 1 - band.windows[owner].low)
    end
    local contents = ('%s %s, the rows that a band needs of map %d, which is "%s"'):format(
      owner.dtype,
      describe_window(node, parts, owner, longest),
      place - 1,
      c.comment_text((owner.value or owner).name)
    )
    local bytes = longest * dtypes[owner.dtype].bytes
    return { number = place - 1, scratch = kernel:scratch(bytes, "window_" .. place - 1, contents) }
  end)
  local function row_of(band)
    local tasks = list.map(band.blocks, function(blocks, place)
      local size = parts[place].blocks.tasks
      return code.format("{%d, %d}", (blocks.low - 1) * size, blocks.high * size)
    end)
    local windows = list.map(inner, function(owner)
      local bytes, start, carried = dtypes[owner.dtype].bytes, band.windows[owner].low, band.carried[owner]
      return code.format("{%d, %d, %d}", start * bytes, carried.low * bytes, (carried.high + 1) * bytes)
    end)
    return { tasks = tasks, windows = windows }
  end
  local function address(operand)
    local place, owner = list.index_of(inner, operand.tensor), operand.tensor
    if place then
      return code.format("map_at(map_%d, %d)", place - 1, operand.offset * dtypes[owner.dtype].bytes)
    end
    local moves = owner.loop == node.space
    local first = kernel:pointer(
      { tensor = moves and owner.base or owner, offset = operand.offset },
      Kernel.role_of(operand)
    )
    return index.at(first, moves and index.variable("image") * owner.steps[1] or 0)
  end
  kernel.tasks = choices.is_one_task and 1 or images * #plan
  if choices.is_one_task and images == 1 then
    function kernel.sweep()
      return sweep_of(node, parts, plan)
    end
  end
  local task = index.variable(images == 1 and "band" or "task")
  kernel.method = ("%d bands, with the maps between the layers in scratch"):format(#plan)
  return kernel:expand("bands/layer_bands", {
    task = task,
    first = choices.is_one_task and 0 or code.format("job->begin"),
    limit = choices.is_one_task and index.of(images * #plan) or code.format("job->end"),
    image = task // #plan,
    band = images ~= 1 and task % #plan,
    rows = list.map(plan, row_of),
    maps = maps,
    map_count = #maps,
    layer_count = #parts,
    layers = list.map(parts, function(part, place)
      return { number = place - 1, operands = Kernel.operands_of(part, place, address) }
    end),
  })
end
