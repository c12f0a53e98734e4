-- What a kernel calls a size of the run: by its plan's word, by the axis that it is, or as a share of one.
-- Only a size that the caller gives has the model's name, so that layers at other scales share the text.
local S = require("ir.size")
local graph = require("ir.graph")
local integers = require("base.integers")
local list = require("base.list")

local TESTS = { less = "is_less", equal = "is_equal" }
local SPATIAL_AXES = { { "width" }, { "height", "width" }, { "planes", "height", "width" } }

---@param kernel Kernel
---@return { size: Size, name: string }[] the axes and strides of its node, the best known first
local function axes_of(kernel)
  local node, axes = kernel.node, {}
  local function add(form, sizes, names)
    for place, size in ipairs(sizes) do
      local word = names and names[place] or not names and place - 1
      axes[#axes + 1] = word and S.is_symbolic(size) and { size = size, name = form:format(word) } or nil
    end
  end
  if node.geometry then
    local names = SPATIAL_AXES[#node.geometry.kernel] or {}
    add("%s", list.slice(node.output.shape, 2), names)
    add("input_%s", list.slice(node.input.shape, 2), names)
  elseif node.kind == "matmul" then
    add("%s", list.slice(node.input.shape, #node.input.shape - 1), { "rows", "depth" })
    add("%s", list.slice(node.output.shape, #node.output.shape), { "columns" })
  end
  local shape = node.shape or (node.space or node.output).shape
  add("axis%d", shape)
  add("%s", { list.product(shape), node.total }, { "elements", "rows" })
  for _, field in ipairs({ "shape", "strides" }) do
    for _, source in ipairs(list.join(graph.reads(node), { node.output })) do
      local operand = list.find_by(kernel.operands, "tensor", source.tensor)
      add(
        operand and operand.name .. (field == "shape" and "_axis%d" or "_step%d"),
        operand and source[field] or {}
      )
    end
  end
  return axes
end

---@param atom Atom
---@param axis { size: Size, name: string }
---@return string? a name, if the atom is that axis over an integer, or a fixed way from it
local function share_name(atom, axis)
  local size, inner = S.of(atom), S.atom(axis.size)
  local divisor = S.quotient(axis.size, size)
    or atom.op == "div" and S.quotient(atom.args[2], inner and inner.op == "div" and inner.args[2] or 1)
  local excess = size - axis.size
  if math.type(excess) then
    return ("%s_%s_%d"):format(axis.name, excess > 0 and "plus" or "minus", S.magnitude(excess))
  elseif not math.type(divisor) or divisor < 2 then
    return nil
  end
  ---@cast divisor integer
  local name = ("%s_div_%d"):format(axis.name, divisor)
  return axis.size // divisor == size and name
    or integers.ceil_div(axis.size, divisor) == size and name .. "_up"
    or nil
end

---@param kernel Kernel
---@param atom Atom
---@return string
return function(kernel, atom)
  local axes = axes_of(kernel)
  local name = kernel.size_names[S.of(atom)] or (list.find_by(axes, "size", S.of(atom)) or {}).name
  for _, axis in ipairs(axes) do
    name = name or S.low(axis.size) > -math.huge and share_name(atom, axis)
  end
  return name or TESTS[atom.op] or S.has_extent({ S.of(atom) }) and "extent" or "size"
end
