-- The core graph: a list of nodes in running order that read and write views.
-- A tensor may have several writers: the pieces of a Concat, or the turns of a loop.
local E = require("ir.expr")
local S = require("ir.size")
local kinds = require("ir.nodes")
local list = require("base.list")
local source_graph = require("ir.source")
local view = require("ir.view")

local graph = { kinds = kinds }

---The views that the node itself reads, without those of its blocks.
---@param node Node
---@return View[]
function graph.reads(node)
  local kind, views = kinds[node.kind], {}
  for _, field in ipairs(kind.views) do
    views[#views + 1] = node[field]
  end
  for _, field in ipairs(kind.exprs) do
    list.extend(views, E.views(node[field]))
  end
  return views
end

---@param node Node
---@param subject Tensor
---@return View[] those that lie in the tensor
function graph.reads_of(node, subject)
  return list.filter(graph.reads(node), function(source)
    return source:root() == subject
  end)
end

---@param node Node
---@return Expr[] every step of its expressions
function graph.steps(node)
  return list.flat_map(kinds[node.kind].exprs, function(field)
    return E.walk(node[field])
  end)
end

---@param node Node
---@param subject Tensor
---@return boolean whether it reads the tensor at computed positions
function graph.gathers_from(node, subject)
  return list.find(graph.steps(node), function(expr)
    return expr.op == "gather" and expr.view:root() == subject
  end) ~= nil
end

---@param node Node
---@return View? what it reads, if it is a map that only copies or converts
function graph.copied(node)
  return node.kind == "map" and node.expr.op == "load" and node.expr.view or nil
end

---@param node Node
---@return Expr the value that it stores, without a rounding that the store repeats
function graph.stored_value(node)
  local value = node.epilogue or node.expr
  while value.op == "narrow" and value.to == node.output.dtype do
    value = value.args[1]
  end
  return value
end

---@param node Node
---@return View[] those that it reads, then the one that it writes
function graph.views(node)
  return list.extend(graph.reads(node), { node.output })
end

---@param node Node
---@return Size[] all that it needs a run to know, without those of its blocks
function graph.sizes(node)
  local sizes = list.join(
    node.shape or {},
    node.space and node.space.shape or {},
    node.geometry and node.geometry.pads or {}
  )
  for _, field in ipairs(kinds[node.kind].sized) do
    local value = field.name ~= "symbol" and field.name ~= "start" and node[field.name]
    list.extend(
      sizes,
      value and (field.type == "size" and { value } or field.type == "expr" and E.sizes(value)) or {}
    )
  end
  for _, source in ipairs(graph.views(node)) do
    local owner = source.tensor
    list.extend(sizes, source.is_symbolic and source:sizes() or {})
    while owner.base do
      sizes, owner = list.extend(sizes, owner.steps), assert(owner.base)
    end
  end
  return sizes
end

---@param node Node
---@return boolean whether it only measures or checks sizes
function graph.is_guard(node)
  return node.kind == "measure" or node.kind == "check" and node.holds ~= nil
end

---@param node Node
---@return Node[][]
function graph.blocks(node)
  local fields = kinds[node.kind].blocks
  return fields[1] and list.pick(node, fields) or fields
end

---@param node Node
---@param change fun(source: View, field: string): View
---@return Node a copy with every view of its own changed
function graph.map_views(node, change)
  local kind, changes = kinds[node.kind], {}
  for _, field in ipairs(list.join(kind.views, { "output" })) do
    changes[field] = node[field] and change(node[field], field)
  end
  for _, field in ipairs(kind.exprs) do
    changes[field] = E.map_views(node[field], function(source)
      return change(source, field)
    end)
  end
  return list.changed(node, changes)
end

---@param node Node a map
---@param leader View? one of its views; by default the output
---@return Node the same work over the fewest axes, in the order that the leader lies in memory
function graph.in_memory_order(node, leader)
  local order = (leader or node.output):memory_order()
  local shape = view.merged_shape(list.map(graph.views(node), function(source)
    return source:permute(order)
  end))
  return graph.map_views(node, function(source)
    return assert(source:permute(order):try_reshape(shape))
  end)
end

---@param count Size
---@param stride integer
---@param kernel integer
---@param dilation integer
---@return Size how much of the padded input that many windows cover
function graph.reach(count, stride, kernel, dilation)
  return (count - 1) * stride + (kernel - 1) * dilation + 1
end

---@param geometry Geometry
---@param axis integer
---@param count Size
---@return Size the same along one axis
function graph.window_reach(geometry, axis, count)
  return graph.reach(count, geometry.strides[axis], geometry.kernel[axis], geometry.dilations[axis])
end

---@param geometry Geometry
---@param axis integer
---@param size Size of the input
---@param count Size of the output
---@return Size first the taps before this one meet nothing but padding
---@return Size last and so do those after this one
function graph.busy_taps(geometry, axis, size, count)
  local pad, dilation = geometry.pads[axis], geometry.dilations[axis]
  return S.most(0, -(((count - 1) * geometry.strides[axis] - pad) // dilation)),
    S.least(geometry.kernel[axis] - 1, (size - 1 + pad) // dilation)
end

---Every node, each before those of its blocks.
---@param nodes Node[]
---@param into Node[]?
---@return Node[]
function graph.flatten(nodes, into)
  into = into or {}
  for _, node in ipairs(nodes) do
    into[#into + 1] = node
    for _, block in ipairs(graph.blocks(node)) do
      graph.flatten(block, into)
    end
  end
  return into
end

---@param nodes Node[]
---@return table<Tensor, Node[]> by the tensor that owns the storage, those of their blocks included
function graph.writers(nodes)
  local writers = {}
  for _, node in ipairs(graph.flatten(nodes)) do
    if node.output then
      list.append_at(writers, node.output:root(), node)
    end
  end
  return writers
end

---@param nodes Node[]
---@return string[] the `misfit` of each check, once each
function graph.misfits(nodes)
  return list.unique(list.collect(graph.flatten(nodes), function(node)
    return node.misfit
  end))
end

---Visits every node from the last to the first, each after those of its blocks, and keeps what comes back.
---@param nodes Node[]
---@param visit fun(node: Node): Node?
---@return Node[]
function graph.rebuild_backwards(nodes, visit)
  local reversed = {}
  for index = #nodes, 1, -1 do
    local node = nodes[index]
    for _, field in ipairs(kinds[node.kind].blocks) do
      node[field] = graph.rebuild_backwards(node[field], visit)
    end
    reversed[#reversed + 1] = visit(node)
  end
  return list.reversed(reversed)
end

---Most passes leave most graphs alone. Two outlines are equal lists if nothing has changed that decides what
---is read or written, which is far cheaper to find out than to examine the graph again.
---@param nodes Node[]
---@param into any[]?
---@return any[]
function graph.outline(nodes, into)
  into = into or {}
  into[#into + 1] = #nodes
  for index = 1, #nodes do
    local node = nodes[index]
    local kind, last = kinds[node.kind], #into + 3
    into[last - 2], into[last - 1], into[last] = node, node.output or false, node.shape or node.space or false
    for place = 1, #kind.views do
      into[last + place] = node[kind.views[place]] or false
    end
    for place = 1, #kind.exprs do
      into[last + #kind.views + place] = node[kind.exprs[place]]
    end
    for place = 1, #kind.blocks do
      graph.outline(node[kind.blocks[place]], into)
    end
  end
  return into
end

---@param nodes Node[]
---@return SourceNode[] sources those of all the nodes, once each, in the model's order
---@return string[] rules
function graph.provenance(nodes)
  local sources, rules = {}, {}
  for _, node in ipairs(nodes) do
    list.extend(sources, node.sources)
    list.extend(rules, node.rules or {})
  end
  return source_graph.in_model_order(sources), list.unique(rules)
end

---@param node Node a reduce or a matmul
---@return Size how many terms it combines for each output
function graph.terms(node)
  return node.shape and list.product(node.shape, #node.output.shape + 1)
    or node.input.shape[#node.input.shape]
end

---Sums of 16 terms or more go round 16 partial sums, which then fold in halves. That fixes the order of
---rounding for every target, and lets the widest vectors run along the sum.
---A product of floats goes in order: partial results of 10, 0.1, 10, 0.1 and so on would be infinity and 0.
---A run with fewer terms than that goes in order too, whatever their bound, unless the node is folded.
---@param node Node a reduce
---@return integer at the bound
function graph.partial_count(node)
  local is_ordered = node.combine == "mul" and node.expr.dtype:find("^float")
  return (node.is_folded or not is_ordered and S.high(graph.terms(node)) >= 16) and 16 or 1
end

---@param node Node
---@return boolean whether it is a reduction or a product, and a run chooses how many terms it combines
function graph.has_ranged_terms(node)
  return (node.kind == "matmul" or node.kind == "reduce") and S.is_symbolic(graph.terms(node))
end

---The value that a combination starts from.
---@param combine string
---@param dtype Dtype
---@return number
function graph.identity(combine, dtype)
  if combine == "max" then
    return dtype.kind == "float" and -math.huge or dtype.lowest
  elseif combine == "min" then
    return dtype.kind == "float" and math.huge or dtype.highest
  end
  return combine == "mul" and 1 or 0
end

return graph
