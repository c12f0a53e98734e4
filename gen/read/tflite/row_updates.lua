-- The converter writes a row into a loop's list as CONCATENATION(list[:i], row, list[i + 1:]), whose pieces
-- change their shapes in each turn. As a DYNAMIC_UPDATE_SLICE it lets the loop stay a loop.
local constants = require("ir.constants")
local list = require("base.list")
local nodes = require("read.tflite.nodes")
local source_graph = require("ir.source")

---@param graph SourceGraph a loop's body, changed in place
return function(graph)
  local makers, readers = {}, {}
  local function count_readers(names)
    for _, name in ipairs(names) do
      readers[name] = (readers[name] or 0) + 1
    end
  end
  count_readers(list.names(graph.outputs))

  ---@return string ... the inputs of the operator that makes a tensor, if it is that one
  local function operands(name, op, count)
    local maker = makers[name or ""]
    return table.unpack(
      maker and nodes.builtin(maker) == op and #maker.inputs == count and maker.inputs or {}
    )
  end
  local function is_all(name, value)
    local constant = graph.constants[name or ""]
    return constant
      and constant.dtype == "int32"
      and #constant.shape <= 1
      and constant.data:size() <= 64
      and list.equal(
        list.unique(constants.values(constants.new(name, "int32", constant.shape, constant.data))),
        { value }
      )
  end
  ---@return string? the scalar that a vector starts with, if its other elements have that value
  local function head_of(name, rest)
    local head, tail = operands(name, "CONCATENATION", 2)
    return is_all(tail, rest) and operands(head, "RESHAPE", 2) or nil
  end

  local unread, replaced = {}, {}
  for _, node in ipairs(graph.nodes) do
    local is_join = nodes.builtin(node) == "CONCATENATION" and #node.inputs == 3 and node.attributes.axis
    if is_join and is_join.value == 0 and node.attributes.activation.value == 0 then
      local whole, origin, lengths = operands(node.inputs[1], "SLICE", 3)
      local same, start, rest = operands(node.inputs[3], "SLICE", 3)
      local place, after = head_of(lengths, -1), head_of(start, 0)
      local counter, step = operands(after, "ADD", 2)
      local row = makers[node.inputs[2]] and makers[node.inputs[2]].attributes.shape
      local is_row = place and place == counter and is_all(step, 1) and row and row.value[1] == 1
      if is_row and whole == same and is_all(origin, 0) and is_all(rest, -1) then
        replaced[#replaced + 1] = { node = node, inputs = { whole, node.inputs[2], place } }
      end
    end
    for _, each in ipairs((source_graph.flatten({ node }))) do
      count_readers(each.inputs)
    end
    for _, name in ipairs(node.outputs) do
      makers[name] = node
    end
  end
  for _, each in ipairs(replaced) do
    local node = each.node
    local pieces = { node.inputs[1], node.inputs[3] }
    if readers[pieces[1]] == 1 and readers[pieces[2]] == 1 then
      list.extend(unread, list.pick(makers, pieces))
      node.op, node.inputs = "DYNAMIC_UPDATE_SLICE", each.inputs
      node.attributes.axis, node.attributes.activation = nil, nil
    end
  end
  graph.nodes = list.without(graph.nodes, unread)
end
