-- Finds a panel's columns in packed weights. Those lie in strips: some columns, row after row. Alone, a
-- target packs each panel as one strip. Where targets share weights, a panel may be several, or part of one.
local index = require("kernels.text.index")
local integers = require("base.integers")

---@class Strips
---@field width integer the columns of a strip, and so the distance between a panel's rows
---@field count Size in a batch; the columns beyond the last are zeros
---@field panel_width integer
---@field spanned integer the strips that a panel has columns in
---@field are_panels boolean
---@field word string for one, in comments
---@field suffix string for the names of the functions that read them
local Strips = {}
Strips.__index = Strips

---@param panel_width integer
---@param columns Size
---@param shared SharedStrips?
---@return Strips
function Strips.new(panel_width, columns, shared)
  local width = shared and shared.width or panel_width
  return setmetatable({
    width = width,
    count = shared and shared.count or integers.ceil_div(columns, width),
    panel_width = panel_width,
    spanned = integers.ceil_div(panel_width, width),
    are_panels = width == panel_width,
    word = shared and "strip" or "panel",
    suffix = width == panel_width and "" or "_in_strips_of_" .. width,
  }, Strips)
end

---@param problem Contraction
---@param panel_width integer
---@return Strips
function Strips.of(problem, panel_width)
  return Strips.new(panel_width, problem.columns, problem.choices.strips)
end

---@param panel_width integer
---@param width integer of a strip
---@param columns Size
---@return boolean whether every panel lies in the strips as the first does
function Strips.are_even(panel_width, width, columns)
  return panel_width % width == 0 or width % panel_width == 0 or panel_width >= columns
end

---@param problem Contraction
---@param width integer
---@return boolean whether its weights can be read in such panels
function Strips.allow(problem, width)
  local shared, given = problem.choices.strips, problem.choices.panel_width
  if not shared then
    return not given or given == width
  end
  return Strips.are_even(width, shared.width, problem.columns)
    and integers.round_up(problem.columns, width) <= shared.count * shared.width
end

---@param column IndexLike of a panel
---@param size IndexLike? of a strip; by default the variable strip_size
---@param unit integer? the elements of a column that lie together
---@return Index from the start of its row
function Strips:place(column, size, unit)
  column = index.of(column)
  return self.spanned == 1 and column * (unit or 1)
    or column // self.width * (size or index.variable("strip_size")) + column % self.width * (unit or 1)
end

---@param batch Index
---@param panel Index
---@param size IndexLike of a strip
---@param unit integer?
---@return Index where the panel starts
function Strips:start(batch, panel, size, unit)
  if self.are_panels then
    return (batch * self.count + panel) * size
  end
  local column = panel * self.panel_width
  return (batch * self.count + column // self.width) * size + column % self.width * (unit or 1)
end

return Strips
