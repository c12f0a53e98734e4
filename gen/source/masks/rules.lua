-- The rules that move work from the scalar tier to the vector tier, as --disable_rewrite names them.
local list = require("base.list")

---@class SlowPathRule: Rule
---@field summary string

local rules = {}

---@type SlowPathRule[]
rules.all = {
  { name = "widen_dtype", exact = true, summary = "Computes through a type that has a vector form" },
  { name = "narrow_index", exact = true, summary = "Computes int64 values of a known range in int32" },
  { name = "index_to_gather", exact = true, summary = "Copies whole rows that an index picks as blocks" },
  { name = "index_put_to_mask", exact = true, summary = "Turns x[idx] = c into a mask and Where" },
  { name = "mask_put_to_where", exact = true, summary = "Turns x[mask] = c into Where" },
  { name = "mask_zero", exact = true, summary = "Turns x[mask] = 0 into a bitwise AND" },
  { name = "masked_reduce", exact = false, summary = "Reduces x[mask] without extracting it" },
  { name = "defer_extract", exact = true, summary = "Does elementwise work before x[mask] is extracted" },
  { name = "vector_argmin", exact = true, summary = "Gives ArgMin and ArgMax a vector kernel" },
}

---@type string[]
rules.names = list.names(rules.all)

---@param name string
---@return SlowPathRule
function rules.get(name)
  return (assert(list.named(rules.all, name), "no slow-path rule has that name"))
end

---@param settings Settings
---@param name string
---@param is_exact boolean? this use of the rule keeps the outputs' bits, though others may not
---@return boolean
function rules.is_on(settings, name, is_exact)
  return (rules.get(name).exact or is_exact or not settings.exact)
    and not list.index_of(settings.disable_rewrite, name)
end

return rules
