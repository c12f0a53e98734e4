-- Gives each node its kernel for the target, with the tiling in `program.tilings` or else the default.
local bands = require("kernels.bands")
local graph = require("ir.graph")
local layer_bands = require("kernels.bands.layer_bands")
local list = require("base.list")
local obstacles = require("ops.partitioning.obstacles")

---@class Program
---@field tilings Choices?

---@type table<string, fun(node: Node, target: Target, tiling: string?): Kernel>
local families = {
  map = require("kernels.map"),
  reduce = require("kernels.reduce"),
  scan = require("kernels.scan"),
  sort = require("kernels.selection.sort"),
  scatter = require("kernels.scatter"),
  find = require("kernels.selection.find"),
  suppress = require("kernels.selection.suppress"),
  group = require("kernels.selection.group"),
  pack = require("kernels.selection.pack"),
  resize = require("kernels.images.resize"),
  enlarge = require("kernels.images.enlarge"),
  probe = require("kernels.probe").kernel,
  window = require("kernels.windows.window"),
  matmul = require("kernels.products.gemm"),
  conv = require("kernels.products.conv"),
}

---@param program Program
---@param node Node
---@return Kernel
local function add_kernel(program, node)
  if node.parallel then
    local parts = list.map(node.body, function(part)
      return add_kernel(program, part)
    end)
    program.kernels[node] = (node.body[1].line_width and layer_bands or bands.kernel)(
      node,
      program.target,
      parts
    )
  else
    program.kernels[node] = families[node.kind](node, program.target, (program.tilings or {})[node])
  end
  program.kernels[node].obstacle = obstacles.explained(program, node, program.kernels[node].obstacle)
  return program.kernels[node]
end

---@param program Program
---@param nodes Node[]
---@param repeats integer
local function choose(program, nodes, repeats)
  for _, node in ipairs(nodes) do
    local is_call = node.output or node.parallel
    if is_call then
      program.calls[#program.calls + 1], program.repeats[node] = node, repeats
      add_kernel(program, node)
    end
    for _, block in ipairs(is_call and {} or graph.blocks(node)) do
      choose(program, block, repeats * (node.space and node.space.shape[1] or 1))
    end
  end
end

---@param program Program
return function(program)
  program.kernels, program.calls, program.repeats = {}, {}, {}
  choose(program, program.nodes, 1)
end
