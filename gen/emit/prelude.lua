-- The helpers that a program's kernels may call: the target's primitives, the mathematics, the register
-- tiles.
local Formula = require("kernels.text.formula")
local Library = require("kernels.text.library")
local dtypes = require("ir.dtypes")
local host = require("host")
local list = require("base.list")
local symbols = require("emit.symbols")
local template = require("kernels.text.template")
local tier = require("ir.expr.tier")

local prelude = {}

---@param program Program
---@return Library
function prelude.library(program)
  local library = Library.new()
  library:add(assert(host.embedded("templates/targets/" .. program.schedule.target.name .. ".h")))
  library:add(assert(host.embedded("templates/math/scalar.h")))
  library:add(assert(host.embedded("templates/math/vector.h")))
  library:add(assert(host.embedded("templates/math/hifloat8.h")))
  library:add(assert(host.embedded("templates/math/pixels.h")))
  library:add(template.expand("math/integers.h", {}))
  local kinds = list.map(tier.vector_dtypes, function(dtype)
    local class, suffix = Formula.vector_names(dtype)
    return {
      class = class,
      suffix = suffix,
      c = dtypes[dtype].c,
      widen = Formula.widened("from[i * stride]", dtype),
    }
  end)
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

---@param program Program
---@param code string
---@return string the definitions that the code needs
function prelude.text(program, code)
  local parts = list.map(prelude.library(program):needed_by(code), function(definition)
    return definition.text:find("\n.") and "\n" .. definition.text .. "\n" or definition.text
  end)
  return table.concat(parts)
end

return prelude
