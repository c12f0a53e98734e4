-- Loads every family of operators. The files under ops/families/ declare their own.
local host = require("host")

for _, path in ipairs(host.embedded_paths()) do
  local name = path:match("^gen/ops/families/(.+)%.lua$")
  if name then
    require("ops.families." .. name:gsub("/", "."))
  end
end
