-- What the functions of NAME.h return: the header lists these, and a library has their texts.
local list = require("base.list")

local statuses = {}

---@class Status
---@field name string after the model's prefix
---@field text string
---@field value integer? unless it follows the one before

local FIRST_MISFIT = 100

---@param program Program
---@param api Interface
---@return Status[] those that this build has, but for the misfits
function statuses.of(program, api)
  local settings = program.settings
  local function row(name, text, is_there, value)
    return is_there and { { name = name, text = text:gsub("NAME", settings.name), value = value } } or {}
  end
  local is_external, untouched = program.weights.mode == "external", "; nothing ran, and nothing was written"
  local wrong_weights = is_external
      and "the weights are not the whole NAME.weights that was built with NAME.c"
    or "NAME.c was compiled with the NAME.weights of another build; nothing ran"
  -- stylua: ignore
  return list.join(
    row("OK", "no error", true),
    row("INDEX_OUT_OF_RANGE", "an index that came from the inputs lies outside its tensor", true),
    row("UNSUPPORTED_CPU", "this CPU lacks instructions that the model was built for", true),
    row("TOO_MANY_THREADS", "there are more threads than the build's --max_threads", true),
    row("EXTENT_EXCEEDED", "a size that depends on the data is above its --max_extent", api.checks_sizes),
    row("SHAPE_MISMATCH", "a size of this run does not suit an operator, or differs from one that it must equal", api.checks_sizes),
    row("BAD_FRAME", "no pixels, a side of 0 or above its maximum, or a stride below 3 * width; nothing ran", settings.image),
    row("UNKNOWN_SIZES", "the sizes are not in NAME_GEARS; nothing ran", program.module.gear_parameters),
    row("BUSY", "another call is using the workspace" .. untouched, true, 16),
    row("BAD_ARGUMENT", "a pointer is NULL, or an output or the workspace overlaps another argument; nothing ran", true),
    row("NO_WORKSPACE", "the workspace is NULL, or the system could not reserve it; nothing ran", true),
    row("WRONG_WEIGHTS", wrong_weights, true),
    row("SIZE_OUT_OF_RANGE", "a size is outside its range" .. untouched, true),
    row("SIZES_DISAGREE", "the inputs' descriptors give one size two values" .. untouched, true),
    row("WRONG_SHAPE", "a descriptor's rank or a fixed axis is not the input's" .. untouched, true),
    row("NO_WEIGHTS", "the weights are external, and NAME_set_weights has accepted none; nothing ran", is_external, 23),
    row("MISALIGNED_WEIGHTS", "the weights' address is not a multiple of NAME_WEIGHTS_ALIGNMENT", is_external),
    row("NO_THREADS", "the system could not start the pool's threads", settings.shared, 25)
  )
end

---@param program Program
---@return Status[] one for each part of the model that does not fit this build's shapes
function statuses.misfits(program)
  return list.map(program.module.misfits, function(text, index)
    return { name = "MISFIT_" .. index - 1, text = text, value = FIRST_MISFIT + index - 1 }
  end)
end

return statuses
