-- The helpers that a program's kernels may call: the target's primitives, the mathematics, the narrow floats,
-- and those that a family of kernels keeps in a header beside its templates.
local Library = require("kernels.text.library")
local dtypes = require("ir.dtypes")
local host = require("host")
local list = require("base.list")
local spell = require("kernels.text.spell")
local targets = require("targets")
local template = require("kernels.text.template")

local prelude = {}

---@param target string its name
---@return string[] the texts of the vocabulary, the mathematics and the narrow floats
local function mathematics(target)
  local names = { "math/scalar", "math/vector", "math/pixels", "math/random" }
  for _, dtype in ipairs(dtypes.narrow_floats) do
    names[#names + 1] = "dtypes/" .. dtype.name
  end
  local texts = { (targets.prelude(target)) }
  for _, name in ipairs(names) do
    texts[#texts + 1] = assert(host.embedded("templates/" .. name .. ".h"))
  end
  return texts
end

---@type table<Target, Library>
local libraries = {}

---@param target Target
---@return Library
function prelude.library(target)
  if libraries[target] then
    return libraries[target]
  end
  local texts, kinds = mathematics(target.name), {}
  for _, dtype in ipairs(dtypes.arithmetic) do
    if not dtype.is_scalar then
      local class, suffix = spell.vector_names(dtype.name)
      local widen = spell.widened("from[i * stride]", dtype.name)
      local is_level = class == "vi" and dtype.bytes == 1
      kinds[#kinds + 1] = { class = class, suffix = suffix, c = dtype.c, widen = widen, is_level = is_level }
      kinds[#kinds].is_dear = dtype.is_dear_to_load
      kinds[#kinds + 1] = is_level and list.changed(kinds[#kinds], { suffix = "_clamped" .. suffix }) or nil
    end
  end
  kinds[#kinds + 1] = { class = "vi", suffix = "_saturated", c = "int64_t" }
  texts[#texts + 1] = template.expand("math/integers.h", {})
  texts[#texts + 1] = template.expand("math/lanes.h", { kinds = kinds })
  for _, path in ipairs(host.embedded_paths()) do
    texts[#texts + 1] = path:find("^templates/kernels/.*%.h$") and host.embedded(path) or nil
  end
  libraries[target] = Library.new(texts, (targets.prelude("generic")))
  return libraries[target]
end

---@param kernel Kernel
---@return string[] the texts of all that it calls, but other kernels
local function helper_texts(kernel)
  local needed = prelude.library(kernel.target):needed_by({ kernel })
  return list.field(list.join(kernel.definitions, needed), "text")
end

---@param one Kernel
---@param other Kernel of another target, with the same text
---@return boolean
function prelude.has_same_helpers(one, other)
  return list.equal(helper_texts(one), helper_texts(other))
end

---@param names string[] of scalar functions
---@return string their definitions for any CPU, after those that they need
function prelude.portable(names)
  local asker = { words = list.inverse(names), definitions = {} }
  local needed = names[1] and Library.new(mathematics("generic")):needed_by({ asker }) or {}
  return table.concat(list.map(needed, function(definition)
    return definition.text .. "\n\n"
  end))
end

return prelude
