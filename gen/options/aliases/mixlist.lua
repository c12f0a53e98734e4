-- Reads the file of --precision_lists. The edits under a repeated key all count.

local json_file = require("base.text.json_file")

local mixlist = {}

local LISTS = { "black-list", "white-list", "gray-list" }
local ACTIONS = { "to-add", "to-remove" }

---@param file UserFile
---@param name JsonValue
---@return string
local function operator_name(file, name)
  local text = json_file.expect(file, name, "string", '"MatMul"').value:match("^%s*(.*%S)")
  if not text then
    file:fail(name.line, "an operator's name is empty; remove it")
  elseif text:find(",") then
    file:fail(name.line, 'several names share one pair of quotes; write for example ["Add", "Mul"]')
  end
  return text
end

---@param file UserFile
---@return MixlistEdit[]
function mixlist.parse(file)
  local edits = {}
  local root =
    json_file.expect(file, json_file.parse(file), "object", '{"black-list": {"to-add": ["MatMul"]}}')
  for _, actions in ipairs(root) do
    local list = json_file.known_key(file, actions, LISTS):match("^%a+")
    for _, names in ipairs(json_file.expect(file, actions, "object", '{"to-add": ["MatMul"]}')) do
      local action = json_file.known_key(file, names, ACTIONS):match("%a+$")
      for _, name in ipairs(json_file.expect(file, names, "list", '["MatMul"]')) do
        local text = operator_name(file, name)
        edits[#edits + 1] = { text = text, place = file:place(name.line), list = list, action = action }
      end
    end
  end
  return edits
end

return mixlist
