-- Finds the rows that a product's epilogue writes and reads. A panel's share of each lies far from the next,
-- where a core does not foresee it, so the kernels fetch them while they multiply.
local E = require("ir.expr")
local dtypes = require("ir.dtypes")
local list = require("base.list")
local tensor = require("ir.tensor")

local touched_rows = {}

---@param kernel Kernel whose epilogue has named its operands
---@param shape Size[] for its output, ending in rows and columns
---@return { pointer: string, rows: View, bytes: integer }[] those whose rows are runs at equal distances
function touched_rows.of(kernel, shape)
  local loaded = list.field(list.filter_by(E.walk(kernel.node.epilogue), "op", "load"), "view")
  local touched = {}
  for place, source in ipairs(list.join({ kernel.node.output }, loaded)) do
    local rows = source.tensor ~= tensor.index and source:try_reshape(shape)
    if rows and rows.strides[#shape] == 1 and rows.strides[#shape - 1] ~= 0 then
      local pointer = kernel:pointer(source, place == 1 and "output" or nil)
      touched[#touched + 1] = { pointer = pointer, rows = rows, bytes = dtypes[source.dtype].bytes }
    end
  end
  return touched
end

---@param bytes integer of a panel's row
---@return integer[] a byte of each of its cache lines
function touched_rows.lines(bytes)
  local starts = list.map(list.range(0, (bytes - 1) // 64), function(line)
    return 64 * line
  end)
  return list.join(starts, { bytes % 64 ~= 0 and 64 % bytes ~= 0 and bytes - 1 or nil })
end

return touched_rows
