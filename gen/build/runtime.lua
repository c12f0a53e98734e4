-- Joins the runtime's many sources into the few files of an output folder, which compile much faster.

local host = require("host")
local paths = require("base.paths")

local runtime = {}

-- Users and binding.c include these, so they stay files of their own.
local PUBLIC = { ["model.h"] = true, ["pool/pool.h"] = true }
local BANNER = "\n/* ======== %s ======== */\n"

---@param root string in runtime/
---@return string text that file with its headers in place, and then the code that each of them declares
local function joined(root)
  local queue, is_included = { root }, { [root] = true }
  local function expand(path)
    local text = assert(host.embedded("runtime/" .. path)):gsub('#include "(.-)"\n', function(header)
      if is_included[header] then
        return ""
      end
      is_included[header] = true
      if PUBLIC[header] then
        return ('#include "%s"\n'):format(paths.base_name(header))
      end
      local code = header:gsub("h$", "c")
      queue[#queue + 1] = code ~= root and host.embedded("runtime/" .. code) and code or nil
      return expand(header)
    end)
    return BANNER:format(path) .. text .. BANNER:format("end of " .. path)
  end
  local parts = { "/* Joined by ingot from the sources that the banners name. */\n#define INGOT_JOINED\n" }
  for _, path in ipairs(queue) do
    parts[#parts + 1] = expand(path)
  end
  return table.concat(parts)
end

---@alias RuntimeMain "main"|"timer" the file of runtime/cli/ that has the binary's `main`

---@param temp TempFolder
---@param main RuntimeMain
function runtime.write(temp, main)
  temp:write("runtime/codecs.h", joined("formats/codecs.c"))
  temp:write(("runtime/%s.c"):format(main), joined(("cli/%s.c"):format(main)))
  local descriptors = { ['#include "descriptors.h"\n'] = host.embedded("runtime/descriptors.h") }
  temp:write("runtime/model.h", (assert(host.embedded("runtime/model.h")):gsub("#include .-\n", descriptors)))
  temp:write("runtime/pool.c", joined("pool/pool.c"))
  temp:write("runtime/pool.h", assert(host.embedded("runtime/pool/pool.h")))
end

return runtime
