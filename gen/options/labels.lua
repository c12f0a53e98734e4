-- Reads a file with the names of a classifier's classes: one on each line, or Hugging Face's config.json.
local list = require("base.list")
local parse_json = require("base.text.json_file")
local parsers = require("options.parsers")

local EXAMPLE = '{"id2label": {"0": "cat", "1": "dog"}}'

---@param file UserFile
---@return string[]
local function from_json(file)
  local root = parse_json(file):expect("object", EXAMPLE)
  local by_id = list.find_by(root, "key", "id2label")
    or root:fail("there is no 'id2label'; write for example %s", EXAMPLE)
  local names = {}
  for _, member in ipairs(by_id:expect("object", EXAMPLE)) do
    local id = math.tointeger(tonumber(member.key:match("^%d+$") or ""))
    if not id or id >= #by_id or names[id + 1] then
      member:fail("the keys of 'id2label' must be 0 to %d, once each; correct this one", #by_id - 1)
    end
    names[id + 1] = member:expect("string", '"cat"').value
  end
  return names
end

---@param file UserFile
---@return string[]
local function from_lines(file)
  local names = {}
  for line in file.text:gsub("[^\n]$", "%0\n"):gmatch("([^\n]*)\n") do
    names[#names + 1] = file:at(#names + 1):require_utf8(parsers.trimmed(line))
  end
  while names[#names] == "" do
    names[#names] = nil
  end
  return names
end

---@type FileParser
return function(file)
  return (file.path:lower():find("%.json$") and from_json or from_lines)(file)
end
