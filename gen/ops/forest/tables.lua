-- Lays a forest out as the tables of a `forest` node, in which every test of order is one comparison of
-- integers. templates/kernels/selection/forest.c.in says what their words mean.
local constants = require("ir.constants")
local dtypes = require("ir.dtypes")
local graph = require("ir.graph")
local list = require("base.list")
local tensor = require("ir.tensor")

-- So many walks hide each other's waits for memory, and their places still fit x86's registers.
local ABREAST = 8

-- `above` is the child for keys above the threshold's, which is `less` below the key of the model's number.
local TESTS = {
  BRANCH_LEQ = { sign = "<=", above = "no", less = 0 },
  BRANCH_LT = { sign = "<", above = "no", less = 1 },
  BRANCH_GTE = { sign = ">=", above = "yes", less = 1 },
  BRANCH_GT = { sign = ">", above = "yes", less = 0 },
  BRANCH_EQ = { sign = "==", above = "yes" },
  BRANCH_NEQ = { sign = "!=", above = "no" },
  BRANCH_MEMBER = { sign = "in", above = "yes" },
}

---@class ForestLayout
---@field forest Forest
---@field dtype string of the features and the weights
---@field combine string
---@field top integer a word's highest bit
---@field ones integer all its bits
---@field is_single boolean there is one target, and each leaf holds its weight itself
---@field sources integer[] the forest's node for each record; 0 is a leaf that changes nothing
---@field firsts table<integer, integer> the first record of each node, from 0
---@field words integer[] three for each record
---@field lists integer[]
local Layout = {}
Layout.__index = Layout

---@param value number
---@return integer
function Layout:bits(value)
  local is_wide = self.dtype == "float64"
  return (string.unpack(is_wide and "i8" or "I4", string.pack(is_wide and "d" or "f", value)))
end

---@param value number not NaN
---@return integer which has the value's order, as an unsigned integer
function Layout:key(value)
  local bits = self:bits(value)
  local magnitude = bits & (self.top - 1)
  return bits == magnitude and self.top + magnitude or self.top - magnitude
end

---@param items integer[]
---@return integer where `lists` has their count, and then them
function Layout:add_list(items)
  local start = #self.lists
  list.extend(list.extend(self.lists, { #items }), items)
  return start
end

---@param node integer
---@return integer
function Layout:leaf_word(node)
  local forest, items = self.forest, {}
  local vote = forest.first_votes[node]
  if self.is_single then
    return self:bits(vote and forest.weights[vote] or graph.identity(self.combine, dtypes[self.dtype]))
  end
  while vote do
    if forest.weights[vote] ~= 0 or self.combine ~= "add" then
      list.extend(items, { forest.targets[vote], self:bits(forest.weights[vote]) })
    end
    vote = forest.next_votes[vote]
  end
  return self:add_list(items)
end

---@param node integer
---@return integer word its threshold, or where its set is
---@return integer form of its column: 0 or 1 where NaN is below or above every number, and 2 for a set
function Layout:test_word(node)
  local forest = self.forest
  local test, threshold = TESTS[forest.modes[node]], forest.thresholds[node]
  local passes_missing = (forest.takes_missing[node] or 0) ~= 0 or test.sign == "!="
  local is_missing_above = passes_missing == (test.above == "yes")
  if test.less then
    local never = test.above == "yes" and self.ones - 1 or 0
    return threshold == threshold and self:key(threshold) - test.less or never, is_missing_above and 1 or 0
  end
  local keys = { is_missing_above and 0 or nil }
  for _, member in ipairs(forest.members[node] or { threshold }) do
    keys[#keys + 1] = member == member and self:key(member) or nil
  end
  table.sort(keys, math.ult)
  return self:add_list(keys), 2
end

---Gives each tree a run of records, breadth first. A shared node is copied, but not its children.
---@return integer[] starts the record of each root
---@return integer[] columns three times the feature plus the form, of each but column 0
function Layout:place_trees()
  local forest, sources, words = self.forest, self.sources, self.words
  local starts, is_used = {}, {}
  for tree = 1, #forest.roots + -#forest.roots % ABREAST do
    local record = #sources
    starts[tree], sources[record + 1] = record, forest.roots[tree] or 0
    while record < #sources do
      local node, column, first = sources[record + 1], -1, record
      local word
      local test, earlier = TESTS[forest.modes[node]], self.firsts[node]
      if earlier then
        column, word, first = table.unpack(words, 3 * earlier + 1, 3 * earlier + 3)
      elseif test then
        word, column = self:test_word(node)
        column, first = 3 * forest.features[node] + column, #sources
        is_used[column], sources[first + 1] = true, forest[test.above == "yes" and "no" or "yes"][node]
        sources[first + 2] = forest[test.above][node]
      else
        word = self:leaf_word(node)
      end
      words[3 * record + 1], words[3 * record + 2], words[3 * record + 3] = column, word, first
      self.firsts[node], record = earlier or record, record + 1
    end
  end
  local columns, numbers = list.sorted_keys(is_used), { [-1] = 0 }
  table.sort(columns, function(a, b)
    return (a % 3 == 2) == (b % 3 == 2) and a < b or a % 3 ~= 2 and b % 3 == 2
  end)
  for number, column in ipairs(columns) do
    numbers[column] = number
  end
  for at = 1, #words, 3 do
    words[at] = numbers[words[at]]
  end
  return starts, columns
end

---@param value number
---@return string few digits that read back as it
function Layout:show(value)
  local short = ("%.7g"):format(value)
  local is_enough = not tonumber(short) or self:bits(tonumber(short) * 1.0) == self:bits(value)
  return value ~= value and "nan"
    or is_enough and short
    or (self.dtype == "float64" and "%.17g" or "%.9g"):format(value)
end

---@param node integer
---@param first integer the record of its first child
---@return string
function Layout:meaning(node, first)
  local forest, parts = self.forest, {}
  local test, vote = TESTS[forest.modes[node]], forest.first_votes[node]
  if not test then
    while vote do
      parts[#parts + 1] = ("y[%d] %s"):format(forest.targets[vote], self:show(forest.weights[vote]))
      vote = forest.next_votes[vote]
    end
    return "leaf, " .. (parts[1] and table.concat(parts, ", ") or "empty")
  end
  for place, value in ipairs(forest.members[node] or { forest.thresholds[node] }) do
    parts[place] = self:show(value)
  end
  local yes = test.above == "yes" and 1 or 0
  return ("x[%d] %s %s%s ? %d : %d"):format(
    forest.features[node],
    test.sign,
    (forest.members[node] and "{%s}" or "%s"):format(table.concat(parts, ", ")),
    (forest.takes_missing[node] or 0) ~= 0 and " or missing" or "",
    first + yes,
    first + 1 - yes
  )
end

---@param starts integer[]
---@return string the records as C, each with what it means
function Layout:listing(starts)
  local lines, words, tree = {}, self.words, 1
  for place, node in ipairs(self.sources) do
    if starts[tree] == place - 1 then
      lines[#lines + 1] = node == 0 and "    /* Fills the last group */"
        or ("    /* A root: %s */"):format(self.forest.place(node))
      tree = tree + 1
    end
    local column, word, first = table.unpack(words, 3 * place - 2, 3 * place)
    local meaning = self.firsts[node] < place - 1 and "as " .. self.firsts[node] or self:meaning(node, first)
    lines[#lines + 1] = ("    %d, 0x%x, %d, /* %d: %s */"):format(column, word, first, place - 1, meaning)
  end
  return table.concat(lines, "\n")
end

---@param b Builder
---@param forest Forest
---@param rows View [rows, features], float32 or float64
---@param combine "add"|"min"|"max"
---@return View [rows, targets] the weights of the leaves that each row reaches, combined in the trees' order
return function(b, forest, rows, combine)
  local is_wide = rows.dtype == "float64"
  local self = setmetatable({ forest = forest, dtype = rows.dtype, combine = combine }, Layout)
  self.top, self.ones = is_wide and 1 << 63 or 1 << 31, is_wide and -1 or (1 << 32) - 1
  self.is_single = forest.target_count == 1 and not next(forest.next_votes)
  self.sources, self.firsts, self.words, self.lists = {}, {}, {}, {}
  local starts, columns = self:place_trees()
  local groups, reads, ordered = {}, {}, 0
  for first = 1, #starts, ABREAST do
    local at = #groups + 1
    groups[at] = 0
    for tree = first, first + ABREAST - 1 do
      groups[at] = math.max(groups[at], forest.heights[forest.roots[tree]] or 0)
      groups[#groups + 1] = starts[tree]
    end
  end
  for _, column in ipairs(columns) do
    list.extend(reads, { column // 3, column % 3 == 1 and self.ones or 0 })
    ordered = ordered + (column % 3 == 2 and 0 or 1)
  end
  local function table_of(purpose, words, width)
    local dtype = is_wide and "uint64" or "uint32"
    return words[1]
      and tensor.for_purpose(
        constants.from_values(b:name(), dtype, { #words // width, width }, words),
        purpose
      )
  end
  local records = table_of("trees", self.words, 3)
  function records.tensor.listing()
    return self:listing(starts)
  end
  local output = b:allocate(rows.dtype, { rows.shape[1], forest.target_count })
  b:append({
    kind = "forest",
    combine = combine,
    first_set = ordered < #columns and ordered + 1 or nil,
    is_single = self.is_single,
    output = output,
    input = rows,
    records = records,
    groups = table_of("groups", groups, ABREAST + 1),
    columns = table_of("columns", reads, 2),
    lists = table_of("lists", self.lists, 1),
  })
  return output
end
