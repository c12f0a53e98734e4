-- Functions that call each other can make a small file into a graph of any size. This sees it coming, in
-- time that grows only with the file.

local errors = require("base.errors")
local limits = require("base.limits")

local growth = {}

local NONE = {}
local NOTHING = { nodes = 0, connections = 0, uses = NONE }

---@class InlinedSize of a graph or a function's body once it is inlined, at least
---@field nodes number
---@field connections number
---@field uses table<string, number> how often each argument of the enclosing function is read

---@param size {nodes: number, connections: number}
local function check(size)
  local over = "with its functions inlined, the model is over the limit of %d %s; split it"
  if size.nodes > limits.nodes then
    errors.input(over, limits.nodes, "nodes")
  elseif size.connections > limits.connections then
    errors.input(over, limits.connections, "inputs, outputs and attributes of nodes")
  end
end

---@param size {nodes: number, connections: number}
---@param nodes number
---@param ... table? lists of connections
function growth.count(size, nodes, ...)
  size.nodes = size.nodes + nodes
  for i = 1, select("#", ...) do
    size.connections = size.connections + #(select(i, ...) or NONE)
  end
  check(size)
end

---@param main table a Graph of onnx.proto
---@param callee_of fun(node: table): table? the Function that a Node calls
function growth.foresee(main, callee_of)
  local sizes = {} ---@type table<table, InlinedSize>
  local size_of

  ---@param size InlinedSize
  ---@param part InlinedSize
  ---@param times number
  local function add(size, part, times)
    size.nodes, size.connections =
      size.nodes + times * part.nodes, size.connections + times * part.connections
    check(size)
  end

  ---@param size InlinedSize
  ---@param attribute table
  ---@param times number? how often it is read
  ---@param depth integer
  local function add_attribute(size, attribute, times, depth)
    local reference = attribute.reference or ""
    if times and reference ~= "" then
      size.uses[reference] = (size.uses[reference] or 0) + times
    elseif times and attribute.graph then
      local subgraph = size_of(attribute.graph, depth + 1)
      add(size, subgraph, times)
      for name, uses in pairs(subgraph.uses) do
        size.uses[name] = (size.uses[name] or 0) + times * uses
      end
    end
  end

  ---@param size InlinedSize
  ---@param node table
  ---@param depth integer
  local function add_node(size, node, depth)
    growth.count(size, 1, node.inputs, node.outputs, node.attributes)
    local callee, is_given = callee_of(node), {}
    local called = callee and size_of(callee, depth + 1) or NOTHING
    for _, attribute in ipairs(node.attributes or NONE) do
      is_given[attribute.name or ""] = true
      add_attribute(size, attribute, not callee and 1.0 or called.uses[attribute.name or ""], depth)
    end
    add(size, called, 1)
    for _, default in ipairs(callee and callee.defaults or NONE) do
      if default.graph and not is_given[default.name or ""] then
        add(size, size_of(default.graph, depth + 1), called.uses[default.name or ""] or 0)
      end
    end
  end

  ---@param body table a Graph or a Function
  ---@param depth integer
  ---@return InlinedSize
  function size_of(body, depth)
    local size = sizes[body] or { nodes = 0, connections = 0, uses = {} }
    if not sizes[body] and depth <= limits.nesting then
      sizes[body] = NOTHING -- if it calls itself, the limit on nesting says so
      growth.count(
        size,
        0,
        body.inputs,
        body.outputs,
        body.defaults,
        body.initializers,
        body.sparse_initializers
      )
      for _, node in ipairs(body.nodes or NONE) do
        add_node(size, node, depth)
      end
      sizes[body] = size
    end
    return size
  end

  size_of(main, 0)
end

return growth
