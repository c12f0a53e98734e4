-- Operations on lists. None changes its argument, except `extend`, `append_at`, `merge` and `sort_by`.
local list = {}

---@generic T
---@param items T[]
---@param first integer?
---@param last integer?
---@return T[]
function list.slice(items, first, last)
  return table.move(items, first or 1, last or #items, 1, {})
end

---@generic T
---@param items T[]
---@param more T[]
---@return T[] items
function list.extend(items, more)
  return table.move(more, 1, #more, #items + 1, items)
end

---@param ... any[]
---@return any[]
function list.join(...)
  local joined = {}
  for _, items in ipairs({ ... }) do
    list.extend(joined, items)
  end
  return joined
end

---@generic T, U
---@param items T[]
---@param change fun(item: T, index: integer): U
---@return U[]
function list.map(items, change)
  local changed = {}
  for index, item in ipairs(items) do
    changed[index] = change(item, index)
  end
  return changed
end

---@generic T, U
---@param items T[]
---@param change fun(item: T): U?
---@return U[] results without those that are nil
function list.collect(items, change)
  local results = {}
  for _, item in ipairs(items) do
    results[#results + 1] = change(item)
  end
  return results
end

---@generic T
---@param items T[]
---@param key_of fun(item: T): any
---@return T[][] groups in the order of their first items
---@return table<any, T[]> by_key
function list.grouped(items, key_of)
  local groups, by_key = {}, {}
  for _, item in ipairs(items) do
    local key = key_of(item)
    if not by_key[key] then
      by_key[key] = {}
      groups[#groups + 1] = by_key[key]
    end
    table.insert(by_key[key], item)
  end
  return groups, by_key
end

---@generic T
---@param items T[]
---@param keep fun(item: T, index: integer): any
---@return T[]
function list.filter(items, keep)
  local kept = {}
  for index, item in ipairs(items) do
    if keep(item, index) then
      kept[#kept + 1] = item
    end
  end
  return kept
end

---@generic T
---@param items T[]
---@param test fun(item: T, index: integer): any
---@return T? the first item that passes
function list.find(items, test)
  for index, item in ipairs(items) do
    if test(item, index) then
      return item
    end
  end
  return nil
end

---@generic T
---@param items T[]
---@param test fun(item: T, index: integer): any
---@return boolean
function list.all(items, test)
  for index, item in ipairs(items) do
    if not test(item, index) then
      return false
    end
  end
  return true
end

---@generic T, U
---@param items T[]
---@param change fun(item: T, index: integer): U[]
---@return U[] the lists that it gives, joined
function list.flat_map(items, change)
  local joined = {}
  for index, item in ipairs(items) do
    list.extend(joined, change(item, index))
  end
  return joined
end

---@param items any[]
---@param wanted any
---@return integer?
function list.index_of(items, wanted)
  for index, item in ipairs(items) do
    if item == wanted then
      return index
    end
  end
  return nil
end

---@generic T
---@param items T[]
---@return T[] the first of each value
function list.unique(items)
  local seen = {}
  return list.filter(items, function(item)
    local fresh = not seen[item]
    seen[item] = true
    return fresh
  end)
end

---@param first integer
---@param last integer
---@return integer[]
function list.range(first, last)
  local numbers = {}
  for number = first, last do
    numbers[#numbers + 1] = number
  end
  return numbers
end

---@generic T
---@param value T
---@param count integer
---@return T[]
function list.repeated(value, count)
  local items = {}
  for index = 1, count do
    items[index] = value
  end
  return items
end

---@generic T
---@param items T[]
---@param indices integer[]
---@return T[]
function list.pick(items, indices)
  local picked = {}
  for place = 1, #indices do
    picked[place] = items[indices[place]]
  end
  return picked
end

---@generic T
---@param items T[]
---@param index integer
---@param value T
---@return T[]
function list.with(items, index, value)
  local copy = list.slice(items)
  copy[index] = value
  return copy
end

---@generic T
---@param items T[]
---@param unwanted T[]
---@return T[]
function list.without(items, unwanted)
  local is_unwanted = list.inverse(unwanted)
  return list.filter(items, function(item)
    return not is_unwanted[item]
  end)
end

---@generic T
---@param items T[]
---@param others T[]
---@return T[] those that are in both
function list.common(items, others)
  return list.without(items, list.without(items, others))
end

---@generic T
---@param items T[]
---@return T[]
function list.reversed(items)
  return list.map(items, function(_, index)
    return items[#items + 1 - index]
  end)
end

---@generic T
---@param items T[]
---@return table<T, integer> the last place of each; of a permutation, the one that undoes it
function list.inverse(items)
  local inverse = {}
  for place, item in ipairs(items) do
    inverse[item] = place
  end
  return inverse
end

---@param numbers integer[]
---@param first integer?
---@param last integer?
---@return integer
function list.product(numbers, first, last)
  local product = 1
  for index = first or 1, last or #numbers do
    product = product * numbers[index]
  end
  return product
end

---@param a any[]
---@param b any[]
---@return boolean
function list.equal(a, b)
  if #a ~= #b then
    return false
  end
  for index = 1, #a do
    if a[index] ~= b[index] then
      return false
    end
  end
  return true
end

---@generic K
---@param map table<K, any>
---@return K[]
function list.sorted_keys(map)
  local keys = {}
  for key in pairs(map) do
    keys[#keys + 1] = key
  end
  table.sort(keys)
  return keys
end

---@param items (string|number)[]
---@return string such as "[1, 3, 224, 224]"
function list.show(items)
  return "[" .. table.concat(list.map(items, tostring), ", ") .. "]"
end

---@generic T: {name: string}
---@param items T[]
---@param name string?
---@return T?
function list.named(items, name)
  return list.find_by(items, "name", name)
end

---@param items table[]
---@param key any
---@return any[] that field of each
function list.field(items, key)
  return list.map(items, function(item)
    return item[key]
  end)
end

---@param items {name: string}[]
---@return string[]
function list.names(items)
  return list.field(items, "name")
end

---@generic T
---@param items T[]
---@param key any
---@param wanted any
---@return T[] those that have this value in that field
function list.filter_by(items, key, wanted)
  return list.filter(items, function(item)
    return item[key] == wanted
  end)
end

---@generic T
---@param items T[]
---@param key any
---@param wanted any
---@return T? the first that has this value in that field
function list.find_by(items, key, wanted)
  return list.find(items, function(item)
    return item[key] == wanted
  end)
end

---@param items table[]
---@param key any of the field that is to ascend
function list.sort_by(items, key)
  table.sort(items, function(a, b)
    return a[key] < b[key]
  end)
end

---@generic T
---@param items T[]
---@param key_of fun(item: T): any, any? a key, and one for ties, which otherwise keep their order
---@return T[] from the least key
function list.sorted(items, key_of)
  local keyed = list.map(items, function(item, place)
    local key, tie = key_of(item)
    return { item = item, key = key, tie = tie or 0, place = place }
  end)
  table.sort(keyed, function(a, b)
    return a.key < b.key or a.key == b.key and (a.tie < b.tie or a.tie == b.tie and a.place < b.place)
  end)
  return list.field(keyed, "item")
end

---@param text string
---@param pattern string
---@return string[] every match, or its first capture
function list.matches(text, pattern)
  local found = {}
  for match in text:gmatch(pattern) do
    found[#found + 1] = match
  end
  return found
end

---@generic T: table
---@param map T
---@param more table whose fields replace the map's
---@return T map
function list.merge(map, more)
  for key, value in pairs(more) do
    map[key] = value
  end
  return map
end

---@generic T: table
---@param map T
---@param changes table
---@return T copy with those fields
function list.changed(map, changes)
  return list.merge(list.merge({}, map), changes)
end

---@param lists table<any, any[]> which gains a list for a new key
---@param key any
---@param item any
function list.append_at(lists, key, item)
  lists[key] = lists[key] or {}
  table.insert(lists[key], item)
end

return list
