-- int8 imitated in float32, for the tools that must see or switch each rounding. The model's nodes stay as
-- they are, and get the values that their bytes stand for.
local Builder = require("ir.builder")
local E = require("ir.expr")
local Typing = require("ops.lowering.typing")
local grids = require("source.precision.int8.grids")
local layer = require("source.precision.int8.layer")
local list = require("base.list")
local variants = require("options.variants")

local emulation = {}

-- These rewrites read a layer's operands past an observer. The @* passes a model's own knob of that name.
local BYPASSES = { "subpixel@*=0", "stem_kernel@*=0" }

---@param settings Settings
---@return Settings under which an observer meets each layer as the model has it
function emulation.settings(settings)
  local given = settings.request.given.knob --[[@as string[]?]]
  local own = variants.derive(settings, { knob = list.join(given or {}, BYPASSES), dump_after = false })
  return setmetatable(
    { precision = list.changed(own.precision, { emulates_int8 = true }) },
    { __index = own }
  )
end

---@param x View
---@param grid Grid
---@return Expr what its bytes stand for
---@return Expr whether it lies beyond them
function emulation.rounded(x, grid)
  local scale = grid.gains
      and Builder.new():map(grid.scale / Builder.new():constant("float32", { #grid.gains }, grid.gains))
    or grid.scale
  local steps = E.round(x / scale)
  local within = E.clamp(steps, -grid.zero, grids.TOP - grid.zero)
  return within * scale, E.bnot(E.eq(within, steps))
end

---@param step Int8Step of a layer
---@param grid Grid? of its input
---@return View weights
---@return View? shift ready to broadcast against its result
function emulation.weights(step, grid)
  local found = assert(step.layer)
  local rounded = layer.round(found, step.means, grid)
  local real = E.cast(rounded.levels, "float32") * rounded.scales
  real = grid and grid.gains and real * rounded.gains or real
  local shift = found.groups and rounded.shift and rounded.shift:align(2, #found.weights.shape)
  return Builder.new():map(real, { like = found.weights }), shift or rounded.shift
end

---@param given table<integer, Known>
---@param views table<integer, View> in place of some of theirs
---@return table<integer, Known> without their casts, which another branch may have made
function emulation.with_views(given, views)
  local changed = {}
  for place, known in pairs(given) do
    changed[place] = Typing.known(known.name, views[place] or known.view, known.scope, known.dtype)
  end
  return changed
end

return emulation
