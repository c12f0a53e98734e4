-- Phrases that messages and reports share.

local errors = require("base.errors")
local list = require("base.list")

local wording = {}

local MOST_LISTED = 12
local LONGEST_TYPO = 3

---@param shape (Size|string)[]
---@return string
function wording.shape(shape)
  return list.show(list.map(shape, function(size)
    return size == "" and "?" or errors.plain(tostring(size))
  end))
end

---@param values {shape: Size[]}[]
---@return string
function wording.shapes(values)
  return table.concat(list.map(list.field(values, "shape"), wording.shape), " ")
end

---@param count integer
---@param noun string
---@return string
function wording.count(count, noun)
  return ("%d %s%s"):format(count, noun, count == 1 and "" or "s")
end

---@param amount number
---@param base integer
---@param units string[]
---@return string
local function scaled(amount, base, units)
  local step = 1
  while amount >= base and step < #units do
    amount, step = amount / base, step + 1
  end
  return (step == 1 and "%.0f %s" or "%.1f %s"):format(amount, units[step])
end

---@param bytes integer
---@return string
function wording.bytes(bytes)
  return scaled(bytes, 1024, { "B", "KiB", "MiB", "GiB", "TiB" })
end

---@param macs number
---@return string
function wording.macs(macs)
  return scaled(macs, 1000, { "MAC", "kMAC", "MMAC", "GMAC", "TMAC" })
end

---@param names string[]
---@return string quoted the first few of them
function wording.names(names)
  local quoted = list.map(list.slice(names, 1, MOST_LISTED), errors.quote)
  local rest = #names > MOST_LISTED and (" and %d more"):format(#names - MOST_LISTED) or ""
  return #names == 0 and "none" or table.concat(quoted, ", ") .. rest
end

---@param words string[]
---@return string line which a shell, and parsers.words, split into those words
function wording.command(words)
  local quoted = {}
  for i, word in ipairs(words) do
    quoted[i] = word:find("^[%w_./:,=@%%+-]+$") and word or "'" .. word:gsub("'", [['"'"']]) .. "'"
  end
  return table.concat(quoted, " ")
end

---@param name string of a flag
---@param value string
---@return string[] words
function wording.flag(name, value)
  return value:find("^[-=]") and { name .. "=" .. value } or { name, value }
end

---A name of the model's as a flag can carry it: what a terminal or the flag's syntax would act on is \xNN.
---@param name string
---@param separator string? a character that ends a name in this flag
---@return string
function wording.spelled(name, separator)
  local is_plain = errors.plain(name) == name
    and not (separator and name:find(separator, 1, true))
    and not (separator == ";" and (name:find("^ ") or name:find(" $")))
  return is_plain and name
    or (name:gsub("[^%w_./:-]", function(byte)
      return ("\\x%02x"):format(byte:byte())
    end))
end

---@param typed string in a flag
---@return string name that `wording.spelled` spells so
function wording.unspelled(typed)
  return (typed:gsub("\\x(%x%x)", function(digits)
    return string.char(tonumber(digits, 16))
  end))
end

---@param rows string[][]
---@return string lines indented, with the cells of each column aligned
function wording.columns(rows)
  local widths, lines = {}, {}
  for _, row in ipairs(rows) do
    for column, cell in ipairs(row) do
      widths[column] = math.max(widths[column] or 0, utf8.len(cell) or #cell)
    end
  end
  for i, row in ipairs(rows) do
    local line = ""
    for column, cell in ipairs(row) do
      local padding = column < #row and widths[column] - (utf8.len(cell) or #cell) or 0
      line = line .. "  " .. cell .. (" "):rep(padding)
    end
    lines[i] = line .. "\n"
  end
  return table.concat(lines)
end

---The length of what is left of the longer name without the start and the end that the two share.
---@param a string
---@param b string
---@return integer
local function difference(a, b)
  local shorter, head, tail = math.min(#a, #b), 0, 0
  while head < shorter and a:byte(head + 1) == b:byte(head + 1) do
    head = head + 1
  end
  while head + tail < shorter and a:byte(#a - tail) == b:byte(#b - tail) do
    tail = tail + 1
  end
  return math.max(#a, #b) - head - tail
end

---@param typed string
---@param names string[]
---@return string? name that is `typed`, or else the only one that differs from it in letter case alone
function wording.meant(typed, names)
  local alike, lowered = {}, typed:lower()
  for _, name in ipairs(names) do
    if name == typed then
      return name
    end
    alike[#alike + 1] = name:lower() == lowered and name or nil
  end
  return not alike[2] and alike[1] or nil
end

---@param wrong string
---@param names string[]
---@return string question such as " (did you mean 'x'?)", or nothing if no name is near
function wording.suggestion(wrong, names)
  local nearest, least = nil, math.min(LONGEST_TYPO, #wrong // 2) + 1
  for _, name in ipairs(names) do
    local distance = difference(wrong:lower(), name:lower())
    if distance < least then
      nearest, least = name, distance
    end
  end
  return nearest and (" (did you mean %s?)"):format(errors.quote(nearest)) or ""
end

---@param wrong string
---@param names string[]
---@return string ending of a message which says that `wrong` is none of them
function wording.choices(wrong, names)
  return wording.suggestion(wrong, names) .. "; use one of " .. table.concat(names, ", ")
end

return wording
