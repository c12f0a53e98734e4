-- Reads a file with the names of a classifier's classes: one on each line, or Hugging Face's config.json.
local json_file = require("base.text.json_file")
local list = require("base.list")
local parsers = require("options.parsers")

local EXAMPLE = '{"id2label": {"0": "cat", "1": "dog"}}'

---@param file UserFile
---@return string[]
local function from_json(file)
  local root = json_file.expect(file, json_file.parse(file), "object", EXAMPLE)
  local by_id = list.find(root, function(member)
    return member.key == "id2label"
  end) or file:fail(root.line, "there is no 'id2label'; write for example %s", EXAMPLE)
  local names = {}
  for _, member in ipairs(json_file.expect(file, by_id, "object", EXAMPLE)) do
    local id = math.tointeger(tonumber(member.key:match("^%d+$") or ""))
    if not id or id >= #by_id or names[id + 1] then
      file:fail(
        member.line,
        "the keys of 'id2label' must be 0 to %d, once each; correct this one",
        #by_id - 1
      )
    end
    names[id + 1] = json_file.expect(file, member, "string", '"cat"').value
  end
  return names
end

---@param file UserFile
---@return string[]
local function from_lines(file)
  local names = {}
  for line in file.text:gsub("[^\n]$", "%0\n"):gmatch("([^\n]*)\n") do
    names[#names + 1] = file:require_utf8(#names + 1, parsers.trimmed(line))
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
