-- The settings of the commands that run what they build: verify, tune, ab, and a build that measures
-- its tilings. No manifest records them.

local errors = require("base.errors")
local gates = require("options.gates")
local limits = require("base.limits")
local list = require("base.list")
local parsers = require("options.parsers")

---@class AccuracyFlags
---@field data string?
---@field held_out string?
---@field samples integer
---@field at {name: string, size: integer}[][]
---@field gate string[]
---@field gates Gate[] those, parsed
---@field runner string[]?
---@field build string?
---@field layers boolean
---@field to "float16"|"bfloat16"|"hifloat8"|"int8"
---@field vary string[] when there are any, nothing else is resolved
---@field threads integer?
---@field seconds number

local RUNNING = { "verify", "tune", "ab" }
local SAMPLING = list.join({ "build" }, RUNNING)
local MOST_SAMPLES, MOST_SECONDS = 100000, 3600

---@param text string
---@return number
local function parse_seconds(text)
  local seconds = text:find("^%s*[%d.eE+-]+%s*$") and tonumber(text)
  if not (seconds and seconds > 0 and seconds <= MOST_SECONDS) then
    errors.input("%q is not a number above 0 and up to %d, such as 0.5", text, MOST_SECONDS)
  end
  return seconds --[[@as number]]
end

---@type Setting[]
local accuracy = {
  {
    name = "data",
    argument = "DIR",
    help = "Samples: test_data_set_N folders, .npy files, a folder for each sample, or images. "
      .. "A build takes them for --measure_tilings. Default: seeded random inputs.",
    parse = parsers.path,
    only = SAMPLING,
  },
  {
    name = "held_out",
    argument = "DIR",
    help = "Other samples, which only confirm what the search on --data found.",
    parse = parsers.path,
    only = { "tune" },
  },
  {
    name = "samples",
    argument = "N",
    help = "Without --data, how many seeded random samples to take of each shape. Default: 4.",
    parse = parsers.count(MOST_SAMPLES),
    default = 4,
    only = RUNNING,
    resolve = function(count, earlier, origins)
      if earlier.data and origins.samples.source ~= "default" then
        errors.input("it counts random samples, and --data gives real ones; keep one")
      end
      return count
    end,
  },
  {
    name = "at",
    argument = "SIZES",
    help = "Without --data, sizes within the ranges for the seeded samples, as in batch=1,length=40.",
    parse = function(text)
      return { list.flat_map(parsers.slots(text), parsers.named_size("NAME=SIZE", "batch=1,length=40")) }
    end,
    repeats = true,
    only = SAMPLING,
    resolve = function(uses, earlier)
      if earlier.data and uses[1] then
        errors.input("it sizes random samples, and --data gives real ones; keep one")
      end
      return uses
    end,
  },
  {
    name = "gate",
    argument = "GATE",
    help = ('A bound such as "cosine>=0.999", in place of the description\'s gates, on one of %s.'):format(
      table.concat(gates.metrics, ", ")
    ),
    parse = function(text)
      return { gates.parse(text).text }
    end,
    repeats = true,
    only = RUNNING,
  },
  {
    name = "runner",
    argument = "COMMAND",
    help = 'What runs a binary that is built for another machine, as in "qemu-aarch64".',
    parse = parsers.command,
    only = RUNNING,
    in_reference = false,
  },
  {
    name = "build",
    argument = "DIR",
    help = "Take the binary from this output folder of `ingot build`; DIR/NAME is one of several in it.",
    parse = parsers.path,
    only = { "verify" },
  },
  {
    name = "layers",
    help = "Compare every node too, name the first that overflows or fails, and plot the errors in a page.",
    only = { "verify" },
  },
  {
    name = "to",
    argument = "TYPE",
    help = "The type to narrow to: float16, bfloat16, hifloat8, int8. "
      .. "Default: the precision mode's, else float16.",
    parse = parsers.one_of({ "float16", "bfloat16", "hifloat8", "int8" }),
    default = "float16",
    only = { "tune" },
  },
  {
    name = "vary",
    argument = "NAME=VALUE",
    help = "One value of a setting or a knob. Several names give every combination.",
    parse = parsers.listed(tostring),
    repeats = true,
    only = { "ab" },
  },
  {
    name = "threads",
    argument = "N",
    help = "The threads to time on. Default: the binary's own choice.",
    parse = parsers.count(limits.threads),
    only = { "ab" },
  },
  {
    name = "seconds",
    argument = "SECONDS",
    help = "How long to time each variant, over all rounds. Default: 3.",
    parse = parse_seconds,
    default = 3,
    only = { "ab" },
  },
}

for _, declaration in ipairs(accuracy) do
  declaration.record = false
end

return accuracy
