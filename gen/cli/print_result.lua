-- Writes a command's result to standard output, and fails if it is lost there.

local disk = require("base.disk")
local errors = require("base.errors")

---@param text string
return function(text)
  errors.progress(nil)
  local reason = select(2, io.stdout:write(text)) or select(2, io.stdout:flush())
  disk.check_written("to standard output", reason, "check where it leads")
end
