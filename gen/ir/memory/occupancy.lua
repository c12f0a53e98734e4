-- Which bytes of a block of memory are taken at which steps. It is a segment tree over the steps, whose
-- entries join neighbouring runs of bytes, so a question costs little however many buffers are alive.

---@alias Runs integer[] the start and the end of each run of bytes, ascending; no two runs touch

---@class Occupancy
---@field leaves integer the entry of step 0. Entry 1 has every step, and 2k and 2k + 1 are the halves of k
---@field throughout table<integer, Runs> taken for all of an entry's steps, and not for all of its parent's
---@field within table<integer, Runs> those of an entry and of all the entries below it
---@field probes integer the work of all searches so far
local Occupancy = {}
Occupancy.__index = Occupancy

---@param steps integer
---@return Occupancy
function Occupancy.new(steps)
  local leaves = 1
  while leaves < steps do
    leaves = 2 * leaves
  end
  return setmetatable({ leaves = leaves, throughout = {}, within = {}, probes = 0 }, Occupancy)
end

---@param runs Runs
---@param offset integer
---@return integer the place of the start of the first run that ends after the offset, or the place after all
local function run_after(runs, offset)
  local low, high = 0, #runs // 2
  while low < high do
    local middle = (low + high) // 2
    if runs[2 * middle + 2] > offset then
      high = middle
    else
      low = middle + 1
    end
  end
  return 2 * low + 1
end

---@param entries table<integer, Runs>
---@param entry integer
---@param from integer
---@param to integer
---@return boolean whether any of the bytes are new to the entry
local function add_run(entries, entry, from, to)
  local runs = entries[entry] or {}
  local place, count = run_after(runs, from - 1), #runs
  if place < count and runs[place] <= from and to <= runs[place + 1] then
    return false
  end
  local after = place
  while after < count and runs[after] <= to do
    from, to, after = math.min(from, runs[after]), math.max(to, runs[after + 1]), after + 2
  end
  if after ~= place + 2 then -- This moves nils in too, where the list gets shorter.
    table.move(runs, after, count + math.max(after - place - 2, 0), place + 2)
  end
  runs[place], runs[place + 1], entries[entry] = from, to, runs
  return true
end

---@param first integer
---@param last integer
---@return integer[] the fewest entries that have just these steps
function Occupancy:entries(first, last)
  local entries, low, high = {}, self.leaves + first, self.leaves + last + 1
  while low < high do
    entries[#entries + 1] = low % 2 == 1 and low or nil
    entries[#entries + 1] = high % 2 == 1 and high - 1 or nil
    low, high = (low + 1) // 2, high // 2
  end
  return entries
end

---@param first integer a step
---@param last integer
---@param from integer the first byte
---@param to integer the one after the last
function Occupancy:take(first, last, from, to)
  for _, entry in ipairs(self:entries(first, last)) do
    add_run(self.throughout, entry, from, to)
    local above = entry
    while above > 0 and add_run(self.within, above, from, to) do
      above = above // 2
    end
  end
end

---@param first integer
---@param last integer
---@return Runs[] all that is taken at any of these steps
function Occupancy:taken(first, last)
  local taken = {}
  for _, entry in ipairs(self:entries(first, last)) do
    taken[#taken + 1] = self.within[entry]
  end
  local low, high = self.leaves + first, self.leaves + last
  while low > 1 do
    low, high = low // 2, high // 2
    taken[#taken + 1] = self.throughout[low]
    taken[#taken + 1] = high ~= low and self.throughout[high] or nil
  end
  return taken
end

---@param first integer a step
---@param last integer
---@param bytes integer
---@param most_probes integer when `probes` reaches this, the search skips the remaining gaps
---@return integer the lowest offset at which that many bytes are free at all of these steps
function Occupancy:lowest_gap(first, last, bytes, most_probes)
  local taken, offset, index, clear = self:taken(first, last), 0, 0, 0
  while clear < #taken do
    index, self.probes = index % #taken + 1, self.probes + 1
    local runs = taken[index]
    local place = run_after(runs, offset)
    if place < #runs and runs[place] < offset + bytes then
      offset, clear = runs[self.probes < most_probes and place + 1 or #runs], 0
    else
      clear = clear + 1
    end
  end
  return offset
end

return Occupancy
