-- What the functions of NAME.h return: the header lists these, and a library has their texts.
local list = require("base.list")

local statuses = {}

---@class Status
---@field name string after the model's prefix
---@field text string
---@field value integer? unless it follows the one before

local FIRST_MISFIT = 100
local UNTOUCHED = "; nothing ran, and nothing was written"

---@param program Program
---@param api Interface
---@return Status[] those that this build has, but for the misfits
function statuses.of(program, api)
  local settings = program.settings
  local is_external, found = program.weights.mode == "external", {}
  local function add(name, text, value)
    found[#found + 1] = { name = name, text = text:gsub("NAME", settings.name), value = value }
  end
  add("OK", "no error")
  add("INDEX_OUT_OF_RANGE", "an index that came from the inputs lies outside its tensor")
  add("UNSUPPORTED_CPU", "this CPU lacks instructions that the model was built for")
  add("TOO_MANY_THREADS", "there are more threads than the build's --max_threads")
  if api.checks_sizes then
    add("EXTENT_EXCEEDED", "a size that depends on the data is above its --max_extent")
    add(
      "SHAPE_MISMATCH",
      "a size of this run does not suit an operator, or differs from one that it must equal"
    )
  end
  if program.module.takes_images then
    add("BAD_FRAME", "no pixels, a side of 0 or above its maximum, or a stride below 3 * width; nothing ran")
  end
  if list.find(program.module.entries, function(entry)
    return entry.label ~= ""
  end) then
    add("UNKNOWN_SIZES", "the sizes are not in NAME_GEARS; nothing ran")
  end
  add("BUSY", "another call is using the workspace" .. UNTOUCHED, 16)
  add(
    "BAD_ARGUMENT",
    "a pointer is NULL, or an output or the workspace overlaps another argument; nothing ran"
  )
  add("NO_WORKSPACE", "the workspace is NULL, or the system could not reserve it; nothing ran")
  add(
    "WRONG_WEIGHTS",
    is_external and "the weights are not the whole of the NAME.weights that was built with NAME.c"
      or "NAME.c was compiled with the NAME.weights of another build; nothing ran"
  )
  add("SIZE_OUT_OF_RANGE", "a size is outside its range" .. UNTOUCHED)
  local givers = program.module.lengths[1] and "the inputs and the state" or "the inputs' descriptors"
  add("SIZES_DISAGREE", givers .. " give one size two values" .. UNTOUCHED)
  add("WRONG_SHAPE", "a descriptor's rank or a fixed axis is not the input's" .. UNTOUCHED)
  if is_external then
    add("NO_WEIGHTS", "the weights are external, and NAME_set_weights has been given none; nothing ran")
    add("MISALIGNED_WEIGHTS", "the weights' address is not a multiple of NAME_WEIGHTS_ALIGNMENT")
  end
  if settings.shared then
    add("NO_THREADS", "the system could not start the pool's threads", 25)
  end
  if program.module.lengths[1] then
    add("STATE_FULL", "the state is longer than its range, so cut it back or reset it" .. UNTOUCHED, 28)
  end
  if program.schedules[2] then
    add("UNKNOWN_TARGET", "the name is not in NAME_TARGETS", 32)
  end
  return found
end

---@param program Program
---@return Status[] one for each part of the model that does not fit this build's shapes
function statuses.misfits(program)
  return list.map(program.module.misfits, function(text, index)
    return { name = "MISFIT_" .. index - 1, text = text, value = FIRST_MISFIT + index - 1 }
  end)
end

return statuses
