-- The combinations with which a reduce gives the position of a term, and not a value. The position counts
-- over the reduced axes in row-major order. As in NumPy, a NaN beats every number, for the smallest as for
-- the largest.

---@class Search
---@field extreme "max"|"min"
---@field prefers_last boolean among equals

---@type table<string, Search>
return {
  first_max = { extreme = "max", prefers_last = false },
  first_min = { extreme = "min", prefers_last = false },
  last_max = { extreme = "max", prefers_last = true },
  last_min = { extreme = "min", prefers_last = true },
}
