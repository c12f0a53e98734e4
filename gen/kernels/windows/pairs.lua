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

---@param along WindowAxis
---@param cut WindowTiling
---@return WindowPair[] of a tile's line
---@return integer[] the first tap of each pair of taps that they meet, which may be -1
function paired.inputs(along, cut)
  local inputs = tiling.inputs(along, cut.width, cut.unrolled)
  local taken, firsts = {}, {}
  return list.collect(inputs, function(input)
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
  end),
    firsts
end

---@param window Window
---@param first Piece points to a vector of channels
---@param second Piece?
---@param lanes Index? how many channels, unless a whole vector
---@return Code both, less the zero point
function paired.load(window, first, second, lanes)
  local function bytes(pointer)
    return spell.vector_load(pointer, "uint8", 1, lanes, window.kernel.target)
  end
  local words = not second and bytes(first)
    or lanes and code.format("vi_pair_words(%s, %s)", bytes(first), bytes(second))
    or code.format("vi_load_pairs(%s, %s)", first, second)
  return window.zero and code.format("vi_sub_words(%s, zeros)", words) or words
end

---The weights stay as narrow as the model's. A strip pairs those of each vector of channels in scratch.
---@param window Window
---@param plan table takes the plan of that
---@param weight fun(row: Index, column: Index): Code
---@return fun(row: Index, column: Index): Code[] the pairs for a run of taps that starts there
function paired.taps(window, plan, weight)
  local along, unrolled, lanes = window.along, window.cut.unrolled, window.kernel.target.lanes
  local _, firsts = paired.inputs(along, window.cut)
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
      value = exists == true and value or code.format("%s ? %s : vi_set(0)", exists, value)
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
