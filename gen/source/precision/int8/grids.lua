-- The 256 levels that a calibration file gives each tensor, and the checks that the file suits the model.
local errors = require("base.errors")
local fingerprint = require("source.fingerprint")
local list = require("base.list")
local source_graph = require("ir.source")
local wording = require("base.wording")

local grids = {}

---A value x has the level round(x * gain / scale) + zero.
---@class Grid
---@field scale number a float32
---@field zero integer
---@field gains number[]? along the last axis

-- The product of two scales stays a normal float32.
grids.LEAST_SCALE, grids.TOP = 0x1p-60, 255

local AGAIN = "calibrate again with `ingot tune --to int8`"

---@param calibration Calibration
---@param typed TypedGraph
function grids.check(calibration, typed)
  if calibration.graph.value ~= fingerprint(typed.written, true) then
    local foreign = "the file was made for another graph or other weights; name this model's, or %s"
    calibration.graph:fail(foreign, AGAIN)
  end
  local names = source_graph.tensor_names(source_graph.flatten(typed.source.nodes, {}, { typed.source }))
  for _, section in ipairs({ calibration.ranges, calibration.means, calibration.gains }) do
    for _, name in ipairs(list.sorted_keys(section)) do
      if not names[name] then
        local place, hint = section[name].member:place(), wording.suggestion(name, list.sorted_keys(names))
        errors.warning("%s: the model has no tensor %q, so the entry has no effect%s", place, name, hint)
      end
    end
  end
end

---@param calibration Calibration
---@param name string
---@return Grid? nil if the range is empty, which says nothing of other inputs
function grids.of(calibration, name)
  local range = calibration.ranges[name]
    or errors.input("%s: tensor %q has no range; add one, or %s", calibration.place, name, AGAIN)
  local lowest, highest = math.min(range[1], 0), math.max(range[2], 0) -- padding needs a level for 0
  local scale = string.unpack("f", string.pack("f", (highest - lowest) / grids.TOP))
  return range[1] < range[2]
      and scale >= grids.LEAST_SCALE
      and { scale = scale, zero = math.floor(0.5 - lowest / scale) }
    or nil
end

---@param section table<string, TensorFigures>
---@param layer Layer
---@return number[]? one for each channel of its input
function grids.for_channels(section, layer)
  local figures = layer.channel_axis and section[layer.input]
  if figures and #figures ~= layer.channels then
    local given = wording.count(#figures, "number")
    figures.member:fail(
      "%q has %d channels, but %s here; remove the entry, or %s",
      layer.input,
      layer.channels,
      given,
      AGAIN
    )
  end
  return figures
end

return grids
