-- Reads the `image` section of a description.
local errors = require("base.errors")
local list = require("base.list")

---@class ImageSection
---@field labels_file {file: string, sha256: string}?
---@field max_width integer
---@field max_height integer
---@field layout ("nchw"|"nhwc")?
---@field short_side integer?
---@field channel_order "rgb"|"bgr"
---@field divisor number
---@field mean number[] for each of the network's channels
---@field std number[]
---@field class_map ClassMapSection?
---@field top_k TopKSection?

---@class ClassMapSection
---@field layout ("nchw"|"nhwc")?
---@field frame_size boolean?
---@field mask integer[]?
---@field colours integer[][]? an empty one leaves its class clear

---@class TopKSection
---@field count integer
---@field softmax boolean?
---@field labels (string[]|string)? the names; until the settings are resolved, perhaps a file's path

---@alias ValueReader fun(value: JsonValue): any

local section = {}

section.MOST_CLASSES, section.CHANNEL_ORDERS = 256, { "rgb", "bgr" }

-- Positions in a frame, and their products with a side, then fit 32 bits.
local LONGEST_SIDE, USUAL_SIDE = 16384, 4096
local LARGEST_FACTOR = 1e6

---@param value JsonValue
---@return string
local function subject(value)
  return value.key and errors.quote(value.key) or "this"
end

---@param lowest integer
---@param highest integer
---@return ValueReader
local function whole_number(lowest, highest)
  return function(value)
    local number = math.tointeger(value:expect("number", tostring(lowest)).value)
    if not number or number < lowest or number > highest then
      local wrong = "%s is %.10g; write a whole number from %d to %d"
      value:fail(wrong, subject(value), value.value, lowest, highest)
    end
    return number
  end
end

---@param lowest number
---@return ValueReader
local function factor(lowest)
  return function(value)
    local number = value:expect("number", "0.5").value
    if number < lowest or number > LARGEST_FACTOR then
      value:fail("%s is %g; write a number from %g to %g", subject(value), number, lowest, LARGEST_FACTOR)
    end
    return number + 0.0
  end
end

---@param choices string[]
---@return ValueReader
local function one_of(choices)
  return function(value)
    local text = value:expect("string", ('"%s"'):format(choices[1])).value
    if not list.index_of(choices, text:lower()) then
      value:fail("%s is %q; write %s", subject(value), text, table.concat(choices, " or "))
    end
    return text:lower()
  end
end

---@type ValueReader
local function switch(value)
  return value:expect("boolean", "true").value
end

---@param read_item ValueReader
---@param example string
---@param count integer? the only length that will do
---@return ValueReader
local function list_of(read_item, example, count)
  return function(value)
    value:expect("list", example)
    if #value == 0 or count and #value ~= count then
      value:fail("%s has %d items; write for example %s", subject(value), #value, example)
    end
    return list.map(value, read_item)
  end
end

---@param read_item ValueReader
---@return ValueReader of one number for all channels, or one for each
local function per_channel(read_item)
  return function(value)
    return value.kind == "number" and list.repeated(read_item(value), 3)
      or list_of(read_item, "[0.5, 0.5, 0.5]", 3)(value)
  end
end

---@type ValueReader
local function colour(value)
  return value.kind == "null" and {} or list_of(whole_number(0, 255), "[255, 128, 0]", 3)(value)
end

---@type ValueReader
local function text(value)
  return value:expect("string", '"cat"').value
end

---@type ValueReader
local function labels(value)
  return value.kind == "string" and value.value or list_of(text, '["cat", "dog"]')(value)
end

---@param readers table<string, ValueReader> by key
---@param defaults table<string, any>
---@return ValueReader
local function object(readers, defaults)
  return function(value)
    local read = list.merge({}, defaults)
    value:members("{}", list.sorted_keys(readers))
    for _, member in ipairs(value) do
      read[member.key] = readers[member.key](member)
    end
    return read
  end
end

local side, layout = whole_number(1, LONGEST_SIDE), one_of({ "nchw", "nhwc" })

local read_image = object({
  max_width = side,
  max_height = side,
  layout = layout,
  short_side = side,
  channel_order = one_of(section.CHANNEL_ORDERS),
  divisor = factor(1 / LARGEST_FACTOR),
  mean = per_channel(factor(-LARGEST_FACTOR)),
  std = per_channel(factor(1 / LARGEST_FACTOR)),
  class_map = object({
    layout = layout,
    frame_size = switch,
    mask = list_of(whole_number(0, section.MOST_CLASSES - 1), "[1]"),
    colours = list_of(colour, "[null, [255, 128, 0]]"),
  }, {}),
  top_k = object({ count = whole_number(1, 1 << 20), softmax = switch, labels = labels }, { count = 5 }),
}, {
  max_width = USUAL_SIDE,
  max_height = USUAL_SIDE,
  divisor = 255.0,
  mean = { 0.0, 0.0, 0.0 },
  std = { 1.0, 1.0, 1.0 },
})

---@param value JsonValue
---@return ImageSection whose channel_order is absent unless it is written
function section.read(value)
  local image = read_image(value)
  if image.class_map and image.top_k then
    value:fail("'image' has both 'class_map' and 'top_k'; keep one")
  elseif image.class_map and image.short_side then
    value:fail("a class map covers the whole frame, but 'short_side' crops it; drop one of them")
  end
  return image
end

return section
