-- The core graph as text, for --dump_after, for tests and for reports of bugs.
-- A view reads name<role dtype[shape]>, with its strides unless it is row-major. A temporary has no role.
local E = require("ir.expr")
local S = require("ir.size")
local errors = require("base.errors")
local kinds = require("ir.nodes")
local list = require("base.list")

local printer = {}

local LONGEST_NESTED = 100

---@class Printout
---@field lines string[]
---@field names table<Tensor, string>
---@field counts table<string, integer> of the tensors that have each name

---@param printout Printout
---@param source View
---@return string
local function show_view(printout, source)
  local owner, root = source.tensor, source:root()
  if not printout.names[root] then
    local count = (printout.counts[root.name] or 0) + 1
    printout.counts[root.name] = count
    printout.names[root] = errors.plain(root.name) .. (count > 1 and "#" .. count or "")
  end
  return ("%s<%s%s%s%s%s%s>"):format(
    printout.names[root],
    root.role == "temporary" and "" or root.role .. " ",
    source.dtype,
    list.show(source.shape),
    source:is_contiguous() and "" or " strides " .. list.show(source.strides),
    source.offset ~= 0 and " from " .. source.offset or "",
    owner.steps and " by " .. list.show(owner.steps) or ""
  )
end

---An operation that is shared or long gets a line of its own.
---@param printout Printout
---@param root Expr
---@param indent string
---@return string
local function show_expr(printout, root, indent)
  local texts, users, count = {}, {}, 0
  for _, expr in ipairs(E.walk(root)) do
    for _, arg in ipairs(expr.args) do
      users[arg] = (users[arg] or 0) + 1
    end
  end
  for _, expr in ipairs(E.walk(root)) do
    local operands =
      list.extend({ expr.view and show_view(printout, expr.view) }, list.pick(texts, expr.args))
    local converts = expr.op == "cast" or expr.op == "bitcast" or expr.op == "narrow"
    local name = converts and expr.op .. "." .. (expr.to or expr.dtype) or expr.op
    texts[expr] = expr.op == "load" and operands[1]
      or operands[1] and ("%s(%s)"):format(name, table.concat(operands, ", "))
      or tostring(expr.value or expr.size or expr.op)
    if operands[1] and expr ~= root and (users[expr] > 1 or #texts[expr] > LONGEST_NESTED) then
      count = count + 1
      table.insert(printout.lines, ("%s%%%d = %s"):format(indent, count, texts[expr]))
      texts[expr] = "%" .. count
    end
  end
  return texts[root]
end

---@param value any a number, a word, a list of them or a record of those
---@return string
local function show_plain(value)
  if type(value) ~= "table" or S.is_symbolic(value) then
    return errors.plain(tostring(value))
  elseif value[1] or not next(value) then
    return list.show(value)
  end
  local parts = list.map(list.sorted_keys(value), function(key)
    return key .. " " .. show_plain(value[key])
  end)
  return "{" .. table.concat(parts, ", ") .. "}"
end

---@param node Node
---@return string its kind, its plain fields and its provenance
local function heading(node)
  local words = { node.kind }
  for _, field in ipairs(kinds[node.kind].own) do
    local value = node[field.name]
    if value and field.type ~= "view" and field.type ~= "expr" and field.type ~= "block" then
      words[#words + 1] = value == true and field.name
        or field.words and value
        or field.name .. " " .. show_plain(value)
    end
  end
  local notes = table.concat(list.map(list.names(node.sources), errors.plain), ", ")
    .. (node.rules and node.rules[1] and "; rules: " .. table.concat(node.rules, ", ") or "")
    .. (node.obstacle and "; scalar" or "")
  return table.concat(words, " ") .. (notes ~= "" and "  # " .. notes or "")
end

---@param printout Printout
---@param nodes Node[]
---@param indent string
local function show_nodes(printout, nodes, indent)
  local inner = indent .. "  "
  for _, node in ipairs(nodes) do
    table.insert(printout.lines, indent .. heading(node))
    for _, field in ipairs(kinds[node.kind].own) do
      local value = node[field.name]
      local text = value and field.type == "view" and show_view(printout, value)
        or field.type == "expr" and show_expr(printout, value, inner)
      if field.type == "block" then
        table.insert(printout.lines, inner .. field.name)
        show_nodes(printout, value, inner .. "  ")
      elseif text then
        table.insert(printout.lines, ("%s%s %s"):format(inner, field.name, text))
      end
    end
  end
end

---@param nodes Node[]
---@return string
function printer.nodes(nodes)
  local printout = { lines = {}, names = {}, counts = {} }
  show_nodes(printout, nodes, "")
  return table.concat(printout.lines, "\n") .. "\n"
end

return printer
