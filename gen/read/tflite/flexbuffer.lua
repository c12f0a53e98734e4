-- Reads the options of a custom operator, which are a FlexBuffers map, and checks each offset.
local errors = require("base.errors")

local MAP, MOST_KEYS = 9, 64
local FORMATS = { [1] = "i", [2] = "I", [26] = "I" } -- of an integer, one without a sign, and a bool

---@param bytes string
---@return table<string, integer> its integers and bools
return function(bytes)
  local function check(condition)
    return condition or errors.input("the file is damaged: its options are no map; convert it again")
  end
  local function number_at(start, width, format)
    check(width >= 1 and width <= 8 and start >= 0 and start <= #bytes - width)
    return (string.unpack("<" .. (format or "I") .. width, bytes, start + 1))
  end
  local function followed(pointer, width)
    return pointer - number_at(pointer, width)
  end
  if bytes == "" then
    return {}
  end
  local root_width, kind = number_at(#bytes - 1, 1), number_at(#bytes - 2, 1)
  local values, width = followed(#bytes - 2 - root_width, root_width), 1 << (kind & 3)
  local keys, key_width = followed(values - 3 * width, width), number_at(values - 2 * width, width)
  local count, found = number_at(values - width, width), {}
  check(kind >> 2 == MAP and count >= 0 and count <= MOST_KEYS)
  for index = 0, count - 1 do
    local key = followed(keys + index * key_width, key_width)
    check(key >= 0 and key < #bytes)
    local format = FORMATS[number_at(values + count * width + index, 1) >> 2]
    found[bytes:match("^[^\0]*", key + 1)] = format and number_at(values + index * width, width, format)
  end
  return found
end
