-- Finds the kernels of a program that have a choice of tiling, and makes the program with other choices.
local compile = require("build.compile")
local errors = require("base.errors")
local list = require("base.list")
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
---@return TiledKernel[][] layers in running order
---@return table<string, TiledKernel[]> by_name
function choices.layers(program)
  return list.grouped(choices.kernels(program), function(tiled)
    return tiled.layer
  end)
end

---@param program Program it stays as it is
---@param chosen table<Target, Tilings>
---@return Program with all the targets of its settings
function choices.apply(program, chosen)
  return compile.plan(program.module, program.settings, chosen)
end

---@param program Program
---@param target Target
---@return Program with only that target's code, over the weights as all of them share them
function choices.narrowed(program, target)
  local schedule = list.find_by(program.schedules, "target", target)
  return list.changed(program, { schedule = schedule, schedules = { schedule } })
end

return choices
