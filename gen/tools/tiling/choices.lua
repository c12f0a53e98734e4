-- Finds the kernels of a program that have a choice of tiling, and makes the program with other choices.
local compile = require("build.compile")
local errors = require("base.errors")
local symbols = require("emit.symbols")

local choices = {}

---@class TiledKernel
---@field node Node
---@field kernel Kernel
---@field layer string the user's name for it, as JSON can hold it
---@field call integer the place in `program.schedule.calls` of itself, or of the bands that it is part of

---@param program Program
---@return TiledKernel[] in running order
function choices.kernels(program)
  local found = {}
  local function visit(node, call)
    local kernel = program.schedule.kernels[node]
    if kernel.tiling then
      local layer = errors.valid_utf8(symbols.label(node))
      found[#found + 1] = { node = node, kernel = kernel, layer = layer, call = call }
    end
    for _, part in ipairs(kernel.parts or {}) do
      visit(part, call)
    end
  end
  for call, node in ipairs(program.schedule.calls) do
    visit(node, call)
  end
  return found
end

---@param program Program
---@return table<string, TiledKernel[]> by_layer
---@return string[] layers in running order
function choices.layers(program)
  local by_layer, layers = {}, {}
  for _, tiled in ipairs(choices.kernels(program)) do
    if not by_layer[tiled.layer] then
      by_layer[tiled.layer], layers[#layers + 1] = {}, tiled.layer
    end
    table.insert(by_layer[tiled.layer], tiled)
  end
  return by_layer, layers
end

---@param program Program it stays as it is
---@param chosen Tilings
---@return Program
function choices.apply(program, chosen)
  return compile.plan(program.module, program.settings, chosen)
end

return choices
