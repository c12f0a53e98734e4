-- Lays out the constants that kernels read, in the order of their first use, and decides where they are kept.
local Kernel = require("kernels.kernel")
local graph = require("ir.graph")
local integers = require("base.integers")
local tensor = require("ir.tensor")

---@class WeightsPlan
---@field entries { tensor: Tensor, offset: integer }[]
---@field bytes integer
---@field mode "inline"|"incbin"|"external"
---@field stamp WeightsStamp? once they have been written
---@field is_large boolean static data may lie beyond the reach of x86-64's usual 32-bit offsets

local MOST_INLINE_BYTES, LARGE_DATA_BYTES = 1 << 20, 1 << 30

---@param program Program
return function(program)
  local memory, mode = program.memory, program.settings.weights
  local entries, seen, bytes = {}, {}, 0
  for _, schedule in ipairs(program.schedules) do
    for _, node in ipairs(program.module:nodes()) do
      local kernel = schedule.kernels[node]
      for _, operand in ipairs(kernel and kernel.operands or graph.reads(node)) do
        local root = tensor.root(operand.tensor)
        if root.role == "constant" and not seen[root] then
          seen[root] = true
          entries[#entries + 1] = { tensor = root, offset = integers.round_up(bytes, Kernel.ALIGNMENT) }
          bytes = entries[#entries].offset + tensor.bytes(root)
        end
      end
    end
  end
  local static_bytes = memory.is_mapped and 0 or memory.workspace_bytes
  mode = mode == "auto" and (bytes > MOST_INLINE_BYTES and "incbin" or "inline") or mode
  local is_large = (mode == "external" and 0 or bytes) + static_bytes > LARGE_DATA_BYTES
  program.weights = {
    entries = entries,
    bytes = bytes,
    is_large = is_large,
    mode = mode --[[@as "inline"|"incbin"|"external"]],
  }
end
