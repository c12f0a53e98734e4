-- Text for HTML and SVG, in which a user's names stay text.
local errors = require("base.errors")

local html = {}

local ENTITIES = { ["&"] = "&amp;", ["<"] = "&lt;", [">"] = "&gt;", ['"'] = "&quot;", ["'"] = "&#39;" }

---@param text string any bytes
---@return string safe between tags and in a quoted attribute
function html.escape(text)
  return (errors.printable(text):gsub("[&<>\"']", ENTITIES))
end

return html
