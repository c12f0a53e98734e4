-- Reads the file of --precision_lists. The edits under a repeated key all count.

local parse_json = require("base.text.json_file")

local mixlist = {}

local LISTS = { "black-list", "white-list", "gray-list" }
local ACTIONS = { "to-add", "to-remove" }

---@param name JsonValue
---@return string
local function operator_name(name)
  local text = name:expect("string", '"MatMul"').value:match("^%s*(.*%S)")
  if not text then
    name:fail("an operator's name is empty; remove it")
  elseif text:find(",") then
    name:fail('several names share one pair of quotes; write for example ["Add", "Mul"]')
  end
  return text
end

---@param file UserFile
---@return MixlistEdit[]
function mixlist.parse(file)
  local edits = {}
  local root = parse_json(file):expect("object", '{"black-list": {"to-add": ["MatMul"]}}')
  for _, actions in ipairs(root) do
    local list = actions:known_key(LISTS):match("^%a+")
    for _, names in ipairs(actions:expect("object", '{"to-add": ["MatMul"]}')) do
      local action = names:known_key(ACTIONS):match("%a+$")
      for _, name in ipairs(names:expect("list", '["MatMul"]')) do
        local text = operator_name(name)
        edits[#edits + 1] = { text = text, place = name:short_place(), list = list, action = action }
      end
    end
  end
  return edits
end

return mixlist
