-- Keeps the generator inside the working folder, and from running any program.

local files = require("host.files")
local paths = require("base.paths")
local process = require("host.process")

local HERE = assert(files.real_path("."))

---@param path string
---@return boolean
local function is_inside(path)
  local relative = (path .. "/"):sub(1, #HERE + 1) == HERE .. "/" and "." .. path:sub(#HERE + 1) or path
  return paths.stays_inside((relative:gsub("%z", "0")) .. "/file")
end

---@param module table
---@param name string of a function whose string arguments are paths
---@param count integer how many of them
local function confine(module, name, count)
  local original = module[name]
  module[name] = function(...)
    for index = 1, count do
      local path = select(index, ...)
      if type(path) == "string" and not is_inside(path) then
        return nil, "No such file or directory"
      end
    end
    return original(...)
  end
end

for name in pairs(files) do
  confine(files, name, name == "write" and 0 or 2)
end
confine(io, "open", 1)
confine(os, "remove", 1)
confine(os, "rename", 2)

-- Every tool succeeds, and does nothing.
function process.run()
  return 0, ""
end

function process.start()
  return nil, "the fuzzer runs no program"
end

function files.rename_all()
  return nil, "the fuzzer publishes no build"
end

function process.hold_signals() end

function process.release_signals() end

local EXIT = "ingot would have exited"

function os.exit() -- luacheck: ignore 122
  error(EXIT, 0)
end

return { EXIT = EXIT }
