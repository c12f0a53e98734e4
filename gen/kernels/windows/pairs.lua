-- Plans a depthwise convolution of bytes. A lane holds one channel of two neighbouring inputs as words, so
-- one product takes two taps. An output meets a pair of inputs with two of its taps, or with one and a zero.
local c = require("kernels.text.c")
local code = require("kernels.text.code")
local index = require("kernels.text.index")
local list = require("base.list")
local loops = require("kernels.text.loops")
local spell = require("kernels.text.spell")
local tiling = require("kernels.windows.window_tiling")

local paired = {}

---@class WindowPair: WindowInput whose uses count the pairs of taps
---@field second integer? the other input's place

---@param window Window
---@return WindowPair[] of a tile's line
---@return integer[] the first tap of each pair of taps that they meet, which may be -1
function paired.inputs(window)
  local along, cut = window.along, window.cut
  local inputs = tiling.inputs(along, cut.width, cut.unrolled)
  local taken, firsts = {}, {}
  local found = list.collect(inputs, function(input)
    if taken[input] then
      return nil
    end
    local second, uses = list.find_by(inputs, "place", input.place + along.dilation), list.slice(input.uses)
    for _, use in ipairs(second and second.uses or {}) do
      uses[#uses + 1] = use.tap == 0 and { output = use.output, tap = -1 } or nil
    end
    taken[second or input] = true
    return {
      place = input.place,
      second = second and second.place,
      uses = list.map(uses, function(use)
        local number = list.index_of(firsts, use.tap) or #list.extend(firsts, { use.tap })
        return { output = use.output, tap = number - 1 }
      end),
    }
  end)
  return found, firsts
end

---In a pair, an input in the padding is read as the zero point. A band takes the pairs as they are.
---@param window Window
---@param plan table takes the inputs along a row of a tile
---@param pointer fun(place: integer): Index to a vector of channels in the input
---@param exists fun(place: integer): Condition
function paired.read(window, plan, pointer, exists)
  local band, lanes, inputs = plan.band, window.channels.lanes, paired.inputs(window) --[[@as table[] ]]
  local function or_padding(place)
    local test = exists(place)
    plan.has_padding = plan.has_padding or test ~= true
    return test == true and pointer(place)
      or test and code.format("%s ? %s : padding", test --[[@as Code]], pointer(place))
      or "padding"
  end
  local function bytes(from)
    return spell.vector_load(from, "uint8", 1, lanes, window.kernel.target)
  end
  for number, input in ipairs(inputs) do
    input.is_inside, input.load = exists(input.place), bytes(pointer(input.place))
    if input.second and (input.is_inside or exists(input.second)) then
      local first, second = or_padding(input.place), or_padding(input.second)
      input.is_inside = true
      input.load = lanes and code.format("vi_pair_words(%s, %s)", bytes(first), bytes(second))
        or code.format("vi_load_pairs(%s, %s)", first, second)
    end
    input.load = window.zero and code.format("vi_sub_words(%s, zeros)", input.load) or input.load
    if band then
      local column = plan.taps.at // window.cut.unrolled * #inputs + number - 1
      input.staging = code.format("vi_store(%s, %s);", band.plane + band.at(band.rows.at, column), input.load)
      input.load = code.format("vi_load(%s)", index.at("inputs", band.at(0, column)))
    end
  end
  plan.inputs = inputs
end

---The weights stay as narrow as the model's. A strip pairs those of each vector of channels in scratch.
---@param window Window
---@param plan table takes the plan of that
---@param weight fun(row: Index, column: Index): Code
---@return fun(row: Index, column: Index): Code[] the pairs for a run of taps that starts there
function paired.taps(window, plan, weight)
  local along, unrolled, lanes = window.along, window.cut.unrolled, window.kernel.target.lanes
  local _, firsts = paired.inputs(window)
  local planes, rows, count = plan.planes.at.high + 1, window.down.taps, along.taps // unrolled * #firsts
  local layout = c.layout({
    { planes, "kernel planes" },
    { rows, "kernel rows" },
    { count, "pairs" },
    { lanes, "channels" },
  })
  local contents = ("int16 %s[2 taps], the weights of one vector of channels"):format(layout)
  local function place(row, column, number)
    return window.strides:at("pairs", {
      { plan.planes.at, rows * count * lanes, "plane" },
      { row, count * lanes, "row" },
      { column // unrolled * #firsts + number - 1, lanes },
    })
  end
  local down, across = loops.over("tap_y", 0, rows), loops.over("tap_x", 0, along.taps, unrolled)
  local function name(tap)
    return tap >= 0 and tap < unrolled and "tap" .. tap or code.format("vi_set(0)")
  end
  local kernel = window.node.geometry.kernel
  plan.pairing = {
    scratch = window.kernel:scratch(4 * lanes * planes * rows * count, "pairs", contents),
    rows = down,
    columns = across,
    taps = list.map(list.range(0, unrolled - 1), function(tap)
      local exists, value = index.less(across.at + tap, kernel[#kernel]), weight(down.at, across.at + tap)
      value = exists == true and value or code.format("%s ? %s : vi_set(0)", exists --[[@as Code]], value)
      return code.binding("vi", "tap" .. tap, value)
    end),
    stores = list.map(firsts, function(first, number)
      return { to = place(down.at, across.at, number), first = name(first), second = name(first + 1) }
    end),
  }
  return function(row, column)
    return list.map(firsts, function(_, number)
      return code.format("vi_load(%s)", place(row, column, number))
    end)
  end
end

return paired
