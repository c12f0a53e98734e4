-- Checks the core graph's invariants. A failure is a bug in ingot, never the user's fault.
local E = require("ir.expr")
local S = require("ir.size")
local dtypes = require("ir.dtypes")
local graph = require("ir.graph")
local kinds = require("ir.nodes")
local list = require("base.list")
local printer = require("ir.printer")
local view = require("ir.view")

---@param value any
---@param is_element fun(element: any): boolean
---@return boolean
local function is_list(value, is_element)
  return type(value) == "table" and (value[1] ~= nil or not next(value)) and list.all(value, is_element)
end

---For each type that a field may be declared with.
---@type table<string, fun(value: any): boolean>
local is = {}

for _, name in ipairs({ "boolean", "number", "string" }) do
  is[name] = function(value)
    return type(value) == name
  end
end

local LISTS =
  { integers = "integer", sizes = "size", strings = "string", sources = "source", block = "record" }
for plural, name in pairs(LISTS) do
  is[plural] = function(value)
    return is_list(value, is[name])
  end
end

function is.integer(value)
  return math.type(value) == "integer"
end

function is.size(value)
  return is.integer(value) or S.is_symbolic(value)
end

function is.record(value)
  return type(value) == "table"
end

function is.source(value)
  return is.record(value) and is.string(value.name)
end

function is.view(value)
  return getmetatable(value) == view.class
end

function is.expr(value)
  return is.record(value) and is.string(value.op) and is.record(value.args)
end

function is.space(value)
  return is.record(value) and is.sizes(value.shape)
end

function is.geometry(value)
  return is.record(value)
    and is.sizes(value.pads)
    and list.all({ "kernel", "strides", "dilations" }, function(name)
      return is.integers(value[name])
    end)
end

---@param node Node
---@return string? what is wrong
local function check_record(node)
  local kind = kinds[node.kind]
  if not kind then
    return "its kind is unknown"
  end
  for name, value in pairs(node) do
    local field = kind.fields[name]
    if not field then
      return ("the field %s is not among those of its kind"):format(name)
    end
    local fits = field.words and field.words[value] or not field.words and is[field.type](value)
    if not (fits or value == false and field.is_optional) then
      return ("the field %s is not %s"):format(name, field.type)
    end
  end
  for _, name in ipairs(kind.required) do
    if node[name] == nil then
      return ("the field %s is missing"):format(name)
    end
  end
  return nil
end

---@param source View
---@return boolean false if every run would leave the tensor
local function is_in_bounds(source)
  if source.is_symbolic and S.low(source:count()) < 1 then
    return true
  end
  local lowest, highest = source:reach()
  local owner = source.tensor
  while owner.base do
    for axis, step in ipairs(owner.steps) do
      local turns = owner.loop.shape[axis] - 1
      lowest, highest = lowest + turns * S.least(step, 0), highest + turns * S.most(step, 0)
    end
    owner = assert(owner.base)
  end
  return S.high(lowest) >= 0 and S.less(highest, owner.size) ~= false
end

---@param node Node
---@return string? what is wrong
local function check_expressions(node)
  for _, field in ipairs(kinds[node.kind].exprs) do
    local domain = field ~= "epilogue" and node.shape or node.output.shape
    for _, expr in ipairs(E.walk(node[field])) do
      if expr.view and not list.equal(expr.view.shape, domain) then
        return "an operand does not have the node's shape"
      elseif expr.op == "result" and field == "expr" then
        return "only an epilogue has a result"
      end
    end
  end
  local value = node.epilogue or node.expr
  if value and value.dtype ~= dtypes[node.output.dtype].compute then
    return "the value does not have the output's type"
  end
  return nil
end

---@param node Node
---@param written table<Tensor, true>
---@param open table<LoopSpace, true>
---@return string? what is wrong
local function check_node(node, written, open)
  for _, source in ipairs(graph.views(node)) do
    if source:count() == 0 or not is_in_bounds(source) then
      return "a view is empty or leaves its tensor"
    elseif source.tensor.loop and not open[source.tensor.loop] then
      return "a view moves with a loop that it is outside of"
    end
  end
  for _, source in ipairs(graph.reads(node)) do
    local root = source:root()
    if
      not (
        written[root]
        or root.is_overwritten
        or root.role == "input"
        or root.role == "constant"
        or root.role == "index"
      )
    then
      return "it reads a tensor that nothing has written"
    end
  end
  if not node.output then
    return nil
  end
  local role = node.output:root().role
  if role == "input" or role == "constant" then
    return "it writes an input or a constant"
  elseif node.kind ~= "scatter" and node.output:is_broadcast() then
    return "it writes an element twice"
  end
  return check_expressions(node)
end

---@param node Node
---@param measured table<Atom, true> takes the node's own symbol
---@return string? what is wrong
local function check_symbols(node, measured)
  for _, symbol in ipairs(S.symbols(graph.sizes(node))) do
    if symbol.value and not measured[symbol] then
      return ("it uses the size %s before that is measured"):format(symbol.name)
    end
  end
  if node.symbol then
    measured[S.atom(node.symbol)] = true
  end
  return nil
end

---@param entry Entry
---@param pass string the last that ran
return function(entry, pass)
  local written, open = {}, {}
  local function visit(nodes, outer)
    local measured = setmetatable({}, { __index = outer })
    for _, node in ipairs(nodes) do
      local fault = check_record(node)
      if fault then -- the printer relies on the record
        error(("after %s, in a node of the kind %s, %s"):format(pass, node.kind, fault))
      end
      fault = check_node(node, written, open) or check_symbols(node, measured)
      if fault then
        error(("after %s, %s:\n%s"):format(pass, fault, printer.nodes({ node })))
      end
      if node.output then
        written[node.output:root()] = true
      end
      for _, block in ipairs(graph.blocks(node)) do
        open[node.space or node] = true
        visit(block, measured)
        open[node.space or node] = nil
      end
    end
  end
  visit(entry.nodes)
  for _, port in ipairs(entry.outputs) do
    assert(written[port.view.tensor] or port.view:count() == 0, "nothing writes an output after " .. pass)
  end
end
