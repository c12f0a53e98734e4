-- The colours in which the binary draws a class map over its frame.
local list = require("base.list")
local section = require("options.image_section")

-- Turning the hue by this much keeps any number of consecutive classes far apart.
local GOLDEN_TURN = (math.sqrt(5) - 1) / 2
local HALF_OPAQUE = 128

---@param class integer
---@return integer[] rgb empty for class 0, which is usually the background
local function usual_colour(class)
  local hue = (class - 1) * GOLDEN_TURN % 1 * 6
  return list.map(class > 0 and { 0, 4, 2 } or {}, function(shift)
    return math.floor(255 * math.max(0, math.min(math.abs((hue + shift) % 6 - 3) - 1, 1)) + 0.5)
  end)
end

---@param class_map ClassMapSection
---@return integer[][] colours for each class: red, green, blue and opacity
return function(class_map)
  return list.map(
    class_map.colours or list.map(list.range(0, section.MOST_CLASSES - 1), usual_colour),
    function(colour)
      return #colour > 0 and list.join(colour, { HALF_OPAQUE }) or { 0, 0, 0, 0 }
    end
  )
end
