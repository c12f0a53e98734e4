-- `ingot build --all`: builds each configuration in a process of its own, so that none affects another.

local disk = require("base.disk")
local errors = require("base.errors")
local json = require("base.json")
local list = require("base.list")
local log = require("base.log")
local process = require("host.process")
local temp_folder = require("build.temp_folder")

local build_all = {}

local SELF = "/proc/self/exe"
local SYSTEM_FAILED = 3

---@class ConfigurationOutcome
---@field name string
---@field status integer
---@field build table? the result of its build
---@field error string?

---Passes on what the build said, in one piece and under its name.
---@param name string
---@param stem string of its two files
---@param status integer
---@return ConfigurationOutcome
local function conclude(name, stem, status)
  errors.progress(nil)
  local said = ("\n" .. disk.text(stem .. ".log")):gsub("\n(ingot: %l+: )", "\n%1[" .. name .. "] ")
  io.stderr:write(said:sub(2))
  local result = json.decode(disk.text(stem .. ".json"))
  if not result then
    local is_cut = #disk.text(stem .. ".json") == process.file_size_limit()
    local reason = is_cut and disk.TOO_LARGE or ""
    local message = status > SYSTEM_FAILED
        and ("the build ended with status %d; if memory ran out, lower -j"):format(status)
      or "its result is lost in the temporary folder; " .. disk.remedy(reason, temp_folder.MAKE_ROOM)
    errors.report("error", ("[%s] %s"):format(name, message))
    return { name = name, status = SYSTEM_FAILED, error = message }
  end
  return {
    name = name,
    status = status,
    build = status == 0 and result or nil,
    error = (result.error or {}).message,
  }
end

---@param settings Settings
---@return {configurations: ConfigurationOutcome[]} in the description's order
function build_all.run(settings)
  local temp <close> = temp_folder.open()
  local builds, outcomes, running, started = settings.builds, {}, {}, 0
  for finished = 0, #builds - 1 do
    while started < math.min(#builds, finished + settings.jobs) and not process.is_interrupted() do
      started = started + 1
      local stem = temp.root .. "/" .. started
      local child, reason =
        process.start(list.join({ SELF }, builds[started].words), stem .. ".json", stem .. ".log")
      running[child or errors.system("cannot start a build (%s); lower -j", reason)] = started
    end
    if started > finished then
      log.step(settings, ("building: %d of %d configurations are done"):format(finished, #builds))
      local index, status
      repeat -- a shell that made way for ingot may have left it other children
        local child
        child, status = process.wait_any()
        index = running[child]
      until index
      if not process.is_interrupted() then
        outcomes[index] = conclude(builds[index].name, temp.root .. "/" .. index, status)
      end
    end
  end
  errors.stop_if_interrupted()
  return { configurations = outcomes }
end

---@param outcomes ConfigurationOutcome[]
---@param describe fun(result: table): string of one build
---@return string
function build_all.describe(outcomes, describe)
  return table.concat(list.map(outcomes, function(outcome)
    return outcome.build and describe(outcome.build) or ("Failed to build %s\n"):format(outcome.name)
  end))
end

---@param outcomes ConfigurationOutcome[]
---@return integer the gravest
function build_all.status(outcomes)
  local status = 0
  for _, outcome in ipairs(outcomes) do
    status = math.max(status, outcome.status)
  end
  return status
end

return build_all
