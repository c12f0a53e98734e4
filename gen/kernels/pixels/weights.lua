-- Packs a layer's weights in the order in which a pixel meets them.
local Builder = require("ir.builder")
local E = require("ir.expr")
local constants = require("ir.constants")
local integers = require("base.integers")
local list = require("base.list")
local tensor = require("ir.tensor")
local view = require("ir.view")

local weights = {}

---Kernels that pack the same weights in the same way share them.
---@type table<Tensor, table<string, View>>
local packed_forms = setmetatable({}, { __mode = "k" })

---@param source View [depth..., columns]
---@param depth integer[] the axes that the depth is cut into, after zeros have filled it up
---@param columns integer[] likewise, but for the first, which counts the panels
---@param order integer[] of all those axes
---@return View
function weights.packed(source, depth, columns, order)
  local rank, width = #source.shape, list.product(columns)
  local panels = integers.ceil_div(source.shape[rank], width)
  local shape, forms = list.join(depth, { panels }, columns), packed_forms[source.tensor] or {}
  local key = source:key() .. table.concat(shape, " ")
  packed_forms[source.tensor] = forms
  if not forms[key] then
    local packed = tensor.replacing(source.tensor, "constant", "int8", list.product(shape))
    function packed.pack()
      local padded = constants.new("packed", "int8", { list.product(depth), panels * width })
      local used = padded:slice(1, 0, list.product(source.shape, 1, rank - 1)):slice(2, 0, source.shape[rank])
      constants.copy(assert(used:try_reshape(source.shape)), source)
      return assert(constants.compact(view.dense(padded.tensor, shape):permute(order)).tensor.data)
    end
    forms[key] = view.dense(packed, list.pick(shape, order))
  end
  return forms[key]
end

---@param source View [depth..., columns]
---@return integer[] each column's sum
function weights.sums(source)
  local axes = list.range(1, #source.shape - 1)
  return constants.values(Builder.new():reduce("add", E.cast(source, "int32"), axes))
end

return weights
