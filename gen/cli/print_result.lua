-- Writes a command's result to standard output, and fails if it is lost there.

local disk = require("base.disk")
local errors = require("base.errors")

---@param text string
return function(text)
  errors.progress(nil)
  local is_written, reason = io.stdout:write(text)
  if is_written then
    is_written, reason = io.stdout:flush()
  end
  if not is_written then
    local remedy = disk.remedy(reason --[[@as string]], "check where it leads")
    errors.system("cannot write to standard output (%s); %s", reason, remedy)
  end
end
