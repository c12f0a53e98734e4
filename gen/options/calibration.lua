-- Reads the file of --calibration.

local list = require("base.list")
local parse_json = require("base.text.json_file")

local calibration = { FORMAT = 1 }

---The numbers under one tensor's name.
---@class TensorFigures
---@field [integer] number
---@field member JsonValue for messages

---@class Calibration
---@field graph JsonValue the hash of the one that it was made for
---@field ranges table<string, TensorFigures> the least and the greatest value
---@field means table<string, TensorFigures> of each channel
---@field gains table<string, TensorFigures> by which a matrix product multiplies each channel before rounding
---@field place string of the ranges

local RANGE, CHANNELS = "[-1.5, 6]", "[1, 0.5, 2]"
local LARGEST_FLOAT, LARGEST_GAIN = 0x1.fffffep127, 1 << 20

---@param member JsonValue
---@param example string
---@return TensorFigures
local function numbers(member, example)
  local figures = list.map(member:expect("list", example), function(item)
    local value = item:expect("number", example).value
    return math.abs(value) <= LARGEST_FLOAT and value
      or item:fail("a number of %q is not finite in float32; write a smaller one", member.key)
  end)
  return list.merge(figures, { member = member })
end

---@param member JsonValue
---@return TensorFigures
local function read_range(member)
  local range = numbers(member, RANGE)
  if #range ~= 2 then
    member:fail(
      "the range of %q is not two numbers; write the least and the greatest, as in %s",
      member.key,
      RANGE
    )
  elseif range[1] > range[2] then
    member:fail("the range of %q is reversed; write the least value first", member.key)
  end
  return range
end

---@param member JsonValue
---@return TensorFigures
local function read_gains(member)
  local gains = numbers(member, CHANNELS)
  for index, gain in ipairs(gains) do
    if gain < 1 / LARGEST_GAIN or gain > LARGEST_GAIN then
      member[index]:fail(
        "a gain of %q is not from 1/%d to %d; 1 changes nothing",
        member.key,
        LARGEST_GAIN,
        LARGEST_GAIN
      )
    end
  end
  return gains
end

---@param section JsonValue?
---@param example string
---@param read fun(member: JsonValue, example: string): TensorFigures
---@return table<string, TensorFigures>
local function by_tensor(section, example, read)
  local figures = {}
  if section then
    section:members(('{"features": %s}'):format(example)) -- refuses a repeated name
    for _, member in ipairs(section) do
      figures[member.key] = read(member, example)
    end
  end
  return figures
end

---@param file UserFile
---@return Calibration
function calibration.parse(file)
  local root = parse_json(file):expect("object", '{"format": 1, "graph": "...", "ranges": {}}')
  local format = list.find(root, function(member)
    return member.key:lower() == "format"
  end)
  if not format then
    root:fail('this is no calibration file, since it has no "format"; `ingot tune --to int8` writes one')
  elseif format:expect("number", "1").value ~= calibration.FORMAT then
    format:fail(
      "this ingot reads only format %d; calibrate again with `ingot tune --to int8`",
      calibration.FORMAT
    )
  end
  local members = root:members("{}", { "format", "graph", "ranges", "means", "gains" })
  local ranges = root:required(members.ranges, ('"ranges": {"features": %s}'):format(RANGE))
  return {
    graph = root
      :required(members.graph, '"graph": "HASH", as `ingot tune` wrote it')
      :expect("string", '"9f2c"'),
    ranges = by_tensor(ranges, RANGE, read_range),
    means = by_tensor(members.means, CHANNELS, numbers),
    gains = by_tensor(members.gains, CHANNELS, read_gains),
    place = ranges:place(),
  }
end

return calibration
