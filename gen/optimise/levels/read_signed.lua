-- On a microcontroller, lets a product read int8 where it lies. A copy as uint8 could be its largest tensor.
local list = require("base.list")
local pixel_layer = require("ir.pixel_layer")
local quantised = require("ir.expr.quantised")
local rewrite = require("optimise.rewrite")
local targets = require("targets")
local view = require("ir.view")

---@param node Node
---@param uses Uses
---@param entry Entry
---@return Node?, Node?
local function read_signed(node, uses, entry)
  local input = node.input
  local copy = node.zero and uses:producer(input.tensor, node)
  local load = copy and copy.kind == "map" and quantised.unshifted(copy.expr)
  local signed = load and load.op == "load" and load.view
  if not (copy and signed and signed.dtype == "int8" and pixel_layer.of(node)) then
    return nil
  end
  local to, from = copy.output:unbroadcast(), signed
  for axis, size in ipairs(to.shape) do
    if size ~= 1 and to.strides[axis] ~= from.strides[axis] then
      return nil
    end
  end
  local source = view.new(from.tensor, input.shape, input.strides, input.offset - to.offset + from.offset)
  local is_apart = from:root() ~= node.output:root() and not source.is_symbolic
  if is_apart and targets.all_of(entry.settings.target)[1].pixel_tiles then
    return list.changed(node, { input = source }), copy
  end
  return nil
end

---@type RulePattern
local RULE = { name = "fuse_elementwise", exact = true, kinds = { "conv", "matmul" }, shares = true }

return rewrite.pass(RULE, read_signed)
