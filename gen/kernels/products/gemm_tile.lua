-- The register tile that products and Winograd convolutions share: its type, and the function that fills it.
local Formula = require("kernels.text.formula")
local c = require("kernels.text.c")
local dtypes = require("ir.dtypes")
local template = require("kernels.text.template")

---@class GemmTile
---@field type string
---@field multiply string
---@field definition string of both

---@type table<string, GemmTile>
local known = {}

---@param plan Tiling|WinogradTiling
---@param weights_dtype string
---@param fetching ("prefetching"|"streaming")? fetches later weights in one burst, or along the depth
---@param target Target
---@return GemmTile
return function(plan, weights_dtype, fetching, target)
  local tile = ("tile_%dx%d"):format(plan.tile.rows, plan.width)
  local multiply = tile
    .. "_multiply"
    .. (weights_dtype == "float32" and "" or "_" .. weights_dtype)
    .. (fetching and "_" .. fetching or "")
  local key = target.name .. " " .. multiply
  known[key] = known[key]
    or {
      type = tile,
      multiply = multiply,
      definition = template.expand("kernels/products/gemm_tile.c", {
        c = c,
        plan = plan,
        lanes = target.lanes,
        tile = tile,
        multiply = multiply,
        weights_type = dtypes[weights_dtype].c,
        fetching = fetching or false,
        load = function(pointer)
          return Formula.vector_load(pointer, weights_dtype, 1, nil, target)
        end,
      }),
    }
  return known[key]
end
