-- The helpers that a program's kernels may call: the target's primitives, the mathematics, the register
-- tiles.
local Formula = require("kernels.text.formula")
local Library = require("kernels.text.library")
local dtypes = require("ir.dtypes")
local host = require("host")
local list = require("base.list")
local symbols = require("emit.symbols")
local template = require("kernels.text.template")

local prelude = {}

---@param target string its name
---@return Library of the vocabulary, the mathematics and the narrow floats
local function mathematics(target)
  local library = Library.new()
  library:add(assert(host.embedded("templates/targets/" .. target .. ".h")))
  library:add(assert(host.embedded("templates/math/scalar.h")))
  library:add(assert(host.embedded("templates/math/vector.h")))
  for _, dtype in ipairs(dtypes.narrow_floats) do
    library:add(assert(host.embedded("templates/dtypes/" .. dtype.name .. ".h")))
  end
  return library
end

---@param program Program
---@return Library
function prelude.library(program)
  local library = mathematics(program.schedule.target.name)
  library:add(assert(host.embedded("templates/math/pixels.h")))
  library:add(template.expand("math/integers.h", {}))
  local kinds = {}
  for _, dtype in ipairs(dtypes.all) do
    if not dtype.is_scalar then
      local class, suffix = Formula.vector_names(dtype.name)
      local widen = Formula.widened("from[i * stride]", dtype.name)
      kinds[#kinds + 1] = { class = class, suffix = suffix, c = dtype.c, widen = widen }
    end
  end
  kinds[#kinds + 1] = { class = "vi", suffix = "_saturated", c = "int64_t" }
  library:add(template.expand("math/lanes.h", { kinds = kinds }))
  for _, path in ipairs(host.embedded_paths()) do
    if path:find("^templates/kernels/.*%.h$") then
      library:add(assert(host.embedded(path)))
    end
  end
  local definitions = {}
  for _, each in ipairs(symbols.of(program).functions) do
    for _, definition in ipairs(each.kernel.definitions) do
      definitions[#definitions + 1] = definition.text or definition
    end
  end
  for _, text in ipairs(list.unique(definitions)) do
    library:add(text)
  end
  return library
end

---@param library Library
---@param code string
---@return string
local function needed_text(library, code)
  local parts = list.map(library:needed_by(code), function(definition)
    return definition.text:find("\n.") and "\n" .. definition.text .. "\n" or definition.text
  end)
  return table.concat(parts)
end

---@param program Program
---@param code string
---@return string the definitions that the code needs
function prelude.text(program, code)
  return needed_text(prelude.library(program), code)
end

---@param names string[] of scalar functions
---@return string their definitions for any CPU, after those that they need
function prelude.portable(names)
  return names[1] and needed_text(mathematics("generic"), table.concat(names, " ")) or ""
end

return prelude
