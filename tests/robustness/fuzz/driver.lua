-- Gives each input to a target, and keeps one input for each place where ingot fails without a clear error.
-- It works in the folder of fixtures that `run` prepares, and finds the rest beside that.

local errors = require("base.errors")
local fuzzer = require("fuzzer")
local host = require("host")

local NAME, SECONDS = os.getenv("FUZZ_TARGET"), tonumber(os.getenv("FUZZ_SECONDS"))
local target = require("readers")[NAME]
local pool = require("mutators.pool")

local open, remove = io.open, os.remove -- for the fuzzer's own files
local confine = require("confine")

local driver = {}
local progress = assert(open("../progress", "w")) -- outlives a crash
local executions, accepted, places = 0, 0, {}

---@param path string
---@param contents string
local function save(path, contents)
  remove(path) -- some file systems flush a file that is rewritten
  local file <close> = assert(open(path, "wb"))
  assert(file:write(contents))
end

---A fault in a helper is told apart by its callers. Slowness shows at any line, so it goes by the pass.
---@param failure string
---@return string
local function place_of(failure)
  local lines = {}
  for line in failure:gmatch("\t(gen/[%w_/]+%.lua:%d+)") do
    lines[#lines + 1] = line
  end
  if failure:find("takes too long") then
    return "slow "
      .. (failure:match("gen/ops/families/[%w_/]+") or failure:match("gen/[kop]%a+/[%w_/]+") or "")
  end
  return #lines > 0 and table.concat(lines, " ", 1, math.min(#lines, 3)) or failure .. #places
end

---@param input string
---@param failure string
local function keep(input, failure)
  local place = place_of(failure)
  if (places[place] or math.huge) > #input then
    places[place] = #input
    local stem = "../findings/" .. host.sha256(place):sub(1, 12)
    save(stem .. ".input", input)
    save(
      stem .. ".txt",
      ("%s\nas %s: %s\n"):format(failure, target.file, table.concat(target.words(input), " "))
    )
  end
end

---@param input string
function driver.try(input)
  if os.clock() > SECONDS then
    fuzzer.stop()
  end
  save(target.file, input)
  fuzzer.watch(true)
  local succeeded, failure = xpcall(target.run, errors.trace, target.words(input), input)
  fuzzer.watch(false)
  executions, accepted = executions + 1, accepted + (succeeded and 1 or 0)
  if succeeded then
    pool.remember(input)
  elseif not (errors.is(failure) or failure:find(confine.EXIT, 1, true)) then
    keep(input, failure)
  end
  progress:seek("set")
  progress:write(("%d %d\n"):format(executions, accepted)):flush()
end

---@param input string
---@param seed integer
---@return string
function driver.mutate(input, seed)
  math.randomseed(seed)
  return math.random(8) > 1 and target.mutate(input) or fuzzer.mutate_bytes(input)
end

for word in assert(open("../words")):lines() do
  pool.words[#pool.words + 1] = word
end

return driver
