-- One more output of a program that measures itself: a run of float64 figures.
local S = require("ir.size")
local dtypes = require("ir.dtypes")
local probe = require("kernels.reductions.probe")
local tensor = require("ir.tensor")
local view = require("ir.view")

---@class Figures
---@field private builder Builder
---@field private tensor Tensor
local Figures = {}
Figures.__index = Figures

local WIDTH = #probe.FIGURES

---@param builder Builder
---@param name string
---@return Figures
function Figures.new(builder, name)
  return setmetatable({ builder = builder, tensor = tensor.new("temporary", name, "float64", 0) }, Figures)
end

---@param count integer
---@return View the next figures, for the caller to write
function Figures:reserve(count)
  local place = view.new(self.tensor, { count }, { 1 }, self.tensor.size)
  self.tensor.size = self.tensor.size + count
  return place
end

---Rounding may change an extent, so the two are compared as far as both go.
---@param actual View
---@param reference View
---@return integer the row that gets the figures, if all are probes'
function Figures:probe(actual, reference)
  if dtypes[actual.dtype].encoding then
    actual, reference = self.builder:cast(actual, "float32"), self.builder:cast(reference, "float32")
  end
  for axis, size in ipairs(actual.shape) do
    local common = S.least(size, reference.shape[axis])
    actual, reference = actual:slice(axis, 0, common), reference:slice(axis, 0, common)
  end
  local node =
    { kind = "probe", sources = {}, actual = actual, reference = reference, output = self:reserve(WIDTH) }
  table.insert(self.builder.nodes, node)
  return self.tensor.size // WIDTH --[[@as integer]]
end

---Makes them the entry's last output.
---@param entry Entry
function Figures:give(entry)
  local name, shape = self.tensor.name, { self.tensor.size }
  local output = view.dense(tensor.new("output", name, "float64", self.tensor.size), shape)
  self.builder:assign(output, view.dense(self.tensor, shape))
  table.insert(entry.outputs, { name = name, view = output })
end

return Figures
