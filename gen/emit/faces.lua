-- A program as each set of its run functions sees it: one for each named entry, or else the program itself.
local list = require("base.list")

local faces = {}

---@type table<Program, Program[]>
local known = setmetatable({}, { __mode = "k" })

---@param program Program
---@return Program[] that differ from it only in their modules and image sections
function faces.of(program)
  known[program] = known[program]
    or list.map(program.module.faces or { program.module }, function(module)
      local settings = list.changed(program.settings, { image = module.main.settings.image })
      local own = { module = module, whole = program, settings = settings }
      return module == program.module and program or setmetatable(own, { __index = program })
    end)
  return known[program]
end

---@param face Program
---@return string what its names in the header start with
function faces.stem(face)
  return face.settings.name .. (face.module.name and "_" .. face.module.name or "")
end

---@param name string? of a face
---@return string what tells its static names from the other faces'
function faces.suffix(name)
  return name and "_of_" .. name or ""
end

return faces
