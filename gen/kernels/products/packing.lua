-- Packs constant weights into panels: for each batch and each `width` columns, the rows of those columns one
-- after another. The last panel is filled with zeros. Packing waits until the weights are written out.
local constants = require("ir.constants")
local integers = require("base.integers")
local list = require("base.list")
local tensor = require("ir.tensor")
local view = require("ir.view")

local packing = {}

---Kernels that pack the same weights in the same way share them.
---@type table<Tensor, table<string, Tensor>>
local packed_forms = setmetatable({}, { __mode = "k" })

---@param weights View [outer..., columns]
---@param batch_rank integer how many of the outer axes come before the panels
---@param width integer
---@return View
function packing.panels(weights, batch_rank, width)
  local rank = #weights.shape
  local columns = weights.shape[rank]
  local shape = list.with(weights.shape, rank, width)
  table.insert(shape, batch_rank + 1, integers.ceil_div(columns, width))
  local forms, key = packed_forms[weights.tensor] or {}, ("%s %d %d"):format(weights:key(), batch_rank, width)
  packed_forms[weights.tensor] = forms
  if not forms[key] then
    forms[key] = tensor.replacing(weights.tensor, "constant", weights.dtype, list.product(shape))
    forms[key].pack = function()
      local packed = constants.new("packed", weights.dtype, shape)
      local by_column, whole, rest = packed:move_axis(batch_rank + 1, rank), columns // width, columns % width
      if whole > 0 then
        local from = weights:slice(rank, 0, whole * width):split_axis(rank, { whole, width })
        constants.copy(by_column:slice(rank, 0, whole), from)
      end
      if rest > 0 then
        constants.copy(
          by_column:select(rank, whole):slice(rank, 0, rest),
          weights:slice(rank, whole * width, rest)
        )
      end
      return assert(packed.tensor.data)
    end
  end
  return view.dense(forms[key], shape)
end

---@param weights View a constant of any float type
---@return View the same values in float32, row-major
function packing.widened(weights)
  local forms, key = packed_forms[weights.tensor] or {}, weights:key()
  packed_forms[weights.tensor] = forms
  forms[key] = forms[key] or constants.rounded(constants.compact(weights).tensor, "float32", false)
  return view.dense(forms[key], weights.shape)
end

return packing
