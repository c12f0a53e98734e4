-- The core graph as text, for --dump_after and for reports of bugs.
local E = require("ir.expr")
local errors = require("base.errors")
local graph = require("ir.graph")
local list = require("base.list")

local printer = {}

---@param source View
---@return string
local function show_view(source)
  local owner = source.tensor
  return ("%s<%s %s%s strides %s%s%s>"):format(
    errors.plain(owner.name),
    owner.role,
    source.dtype,
    list.show(source.shape),
    list.show(source.strides),
    source.offset ~= 0 and " from " .. source.offset or "",
    owner.steps and " by " .. list.show(owner.steps) or ""
  )
end

---Each operation gets a line of its own, so that shared ones are printed once.
---@param root Expr
---@param label string
---@param add fun(line: string)
local function show_expr(root, label, add)
  local texts, count = {}, 0
  for _, expr in ipairs(E.walk(root)) do
    local operands = list.extend({ expr.view and show_view(expr.view) }, list.pick(texts, expr.args))
    if expr.op == "const" or expr.op == "result" then
      texts[expr] = tostring(expr.value or expr.op)
    else
      count = count + 1
      texts[expr] = "%" .. count
      add(
        ("%s = %s.%s(%s)"):format(texts[expr], expr.op, expr.to or expr.dtype, table.concat(operands, ", "))
      )
    end
  end
  add(label .. " " .. texts[root])
end

---@param nodes Node[]
---@param indent string
---@param lines string[]
local function show_nodes(nodes, indent, lines)
  local function add(line)
    lines[#lines + 1] = indent .. "  " .. line
  end
  for _, node in ipairs(nodes) do
    local kind = graph.kinds[node.kind]
    local names = list.map(node.sources, function(source)
      return errors.plain(source.name)
    end)
    local head = list.extend(
      { node.kind },
      { node.combine or node.status or node.space and list.show(node.space.shape) }
    )
    lines[#lines + 1] = ("%s%s  # %s"):format(indent, table.concat(head, " "), table.concat(names, ", "))
    for _, field in ipairs(list.join(kind.views, { "output" })) do
      if node[field] then
        add(field .. " " .. show_view(node[field]))
      end
    end
    for _, field in ipairs(list.sorted_keys(node.geometry or {})) do
      add(field .. " " .. list.show(node.geometry[field]))
    end
    for _, field in ipairs(kind.exprs) do
      show_expr(node[field], field, add)
    end
    for _, field in ipairs(kind.blocks) do
      add(field)
      show_nodes(node[field], indent .. "    ", lines)
    end
  end
end

---@param nodes Node[]
---@return string
function printer.nodes(nodes)
  local lines = {}
  show_nodes(nodes, "", lines)
  return table.concat(lines, "\n") .. "\n"
end

return printer
