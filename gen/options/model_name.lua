-- The name of a build: the stem of its files and the prefix of its C symbols.

local errors = require("base.errors")
local files = require("host.files")
local host = require("host")
local paths = require("base.paths")

local model_name = {}

local LONGEST = 64

-- The binary is the one output without an extension, so only this folder can be in its way.
local RUNTIME_FOLDER = "runtime"

---@param text string
---@return string
function model_name.parse(text)
  if not text:find("^%a[%w_]*$") or #text > LONGEST then
    local rule = "%q cannot prefix C symbols; use a letter, then up to %d letters, digits and underscores"
    errors.input(rule, text, LONGEST - 1)
  elseif text:lower() == RUNTIME_FOLDER then
    errors.input("%q is the name of a folder in the output; choose another", text)
  end
  return text
end

---@param stem string
---@return string name the nearest valid one
function model_name.from_stem(stem)
  local name = stem:gsub("%W+", "_"):match("^_?(.-)_?$")
  if stem:find("[\x80-\xff]") and not name:find("%a%a") then -- too little is left to tell models apart
    return "model_" .. host.sha256(stem):sub(1, 6)
  elseif name == "" then
    return "model"
  elseif name:find("^%d") or name:lower() == RUNTIME_FOLDER then
    name = "model_" .. name
  end
  return name:sub(1, LONGEST)
end

---@param path string
---@return string
function model_name.from_path(path)
  local stem = paths.base_name(path):gsub("%.[^.]*$", "")
  if stem == "model" then
    stem = paths.base_name(files.real_path(paths.parent(path)) or stem)
  end
  return model_name.from_stem(stem)
end

return model_name
