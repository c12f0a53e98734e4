-- The instruction sets. Each is a record in this folder, with a prelude of its name in templates/targets/.
local errors = require("base.errors")
local host = require("host")
local list = require("base.list")

---@alias RegisterTile { rows: integer, vectors: integer, slowdown: number? } the last is over the estimate

---The micro-kernels of products for one set of dtypes. Narrow floats count as the type that they compute in.
---@class MicroKernelKind
---@field input string
---@field weights string
---@field accumulator string
---@field dot string? how it multiplies bytes: one of those in kernels/products/dots.lua
---@field widening_cycles table<string, number>? that a vector of narrow weights takes from the multipliers
---@field tiles RegisterTile[] preferred ones first

---How a core without a cache multiplies bytes, in kernels/pixels/. Its prelude has each tile's functions.
---@alias PixelTile { rows: integer, columns: integer, turn: integer } the last is the depth of a loop's turn

---@class PixelTiles
---@field several PixelTile
---@field single PixelTile for a layer of one pixel, which multiply_row reads where it lies
---@field run integer weights of one column that an instruction multiplies
---@field ways integer 2 where bytes become words, so that columns, and even and odd inputs, take turns
---@field origin integer? the input that it takes for 0, if not the zero point
---@field quad_primitives string[] those of `vi` that it also has for the four lanes of a `vq`

---@class Target
---@field name string
---@field base Target? the one whose prelude it adds to, and whose stored tilings it takes
---@field architecture string? the word for it and all those that may share a file with it
---@field machine string? the only architecture that it runs on, where no feature says so
---@field lanes integer float32 elements in a vector
---@field registers integer the vectors that a kernel may count on
---@field micro_kernels MicroKernelKind[]
---@field pixel_tiles PixelTiles? of a microcontroller, which also saves memory wherever it can
---@field word_operations number|false a Dot's `operations` for vi_dot_words; false for no integer Winograd
---@field window_accumulators integer the most outputs that a window kernel keeps in registers
---@field streams integer? how many a core must read at once for its full bandwidth, if one is too few
---@field l1_bytes integer
---@field l2_bytes integer
---@field features fun(fma: boolean): string[] the extensions that the code uses, given --fma

local targets = {}

---@param name string
---@return Target
function targets.get(name)
  return (require("targets." .. name))
end

---A prelude has an opening comment, any preprocessor lines, and the definitions.
---@param name string
---@return string definitions the vector vocabulary, its own before its base's; generic.h gives their meaning
---@return string? includes the lines that bring in its intrinsics
function targets.prelude(name)
  local text = assert(host.embedded("templates/targets/" .. name .. ".h")):match("\n\n(.*)")
  local includes, definitions = text:match("^(.-\n#%C*)\n\n(.*)")
  local base = targets.get(name).base
  if not base then
    return definitions or text, includes
  end
  local inherited, first = targets.prelude(base.name)
  return (definitions or text) .. inherited,
    first and includes and first .. "\n" .. includes or first or includes
end

---@type string[] the widest vectors, and so the fastest, last
targets.names = {}
for _, path in ipairs(host.embedded_paths()) do
  local name = path:match("^gen/targets/(.+)%.lua$")
  targets.names[#targets.names + 1] = name ~= "init" and name or nil
end
table.sort(targets.names, function(one, other)
  local difference = targets.get(one).lanes - targets.get(other).lanes
  return difference < 0 or difference == 0 and one < other
end)

---@type string[] the words that stand for all of an architecture's targets
targets.architectures = list.unique(list.collect(targets.names, function(name)
  return targets.get(name).architecture
end))

---@param text string a value of --target, with no "native" in it
---@return Target[] those that it stands for, the best first
function targets.all_of(text)
  local is_asked = list.inverse(list.matches(text, "[^,]+"))
  return list.filter(list.map(list.reversed(targets.names), targets.get), function(target)
    return (is_asked[target.name] or is_asked[target.architecture]) ~= nil
  end)
end

---Refuses targets that cannot share a file.
---@param words string[] targets and architectures
---@return string the one way to write them
function targets.spelled(words)
  local chosen = list.reversed(targets.all_of(table.concat(words, ",")))
  local bound = list.without(chosen, { targets.get("generic") })
  for _, target in ipairs(chosen[2] and bound or {}) do
    if not target.architecture then
      errors.input(
        "%s cannot be in a list, because the compiler's flags decide it; build it alone",
        target.name
      )
    elseif target.architecture ~= bound[1].architecture then
      local mixed = "%s is for %s and %s for %s, but a list has one architecture; build each by itself"
      errors.input(mixed, bound[1].name, bound[1].architecture, target.name, target.architecture)
    end
  end
  return words[2] and table.concat(list.names(chosen), ",") or words[1]
end

---@param name string
---@param fma boolean
---@return string[] what the target needs and this CPU does not have
function targets.lacking(name, fma)
  local target = targets.get(name)
  if target.machine and target.machine ~= host.machine then
    return { name }
  end
  return list.filter(target.features(fma), function(feature)
    return not host.cpu_has(feature)
  end)
end

---@return string the fastest target that this CPU runs
function targets.native()
  local usable = list.filter(targets.names, function(name)
    return #targets.lacking(name, false) == 0
  end)
  return usable[#usable]
end

return targets
