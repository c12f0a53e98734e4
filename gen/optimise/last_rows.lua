-- --last_row: where only the last position of a tensor is read, only that is computed. So the slice that the
-- lowering put on an output moves up through all the work that goes row by row.
local E = require("ir.expr")
local S = require("ir.size")
local Uses = require("optimise.uses")
local compose = require("optimise.fusion.compose")
local graph = require("ir.graph")
local list = require("base.list")
local place = require("optimise.fusion.place")
local tensor = require("ir.tensor")
local view = require("ir.view")

---Takes a view of a tensor's last position to a tensor that has nothing else, and any other view to nil.
---@alias Shortener fun(source: View): View?

---@param subject Tensor laid out as [outer, length, inner]
---@param length Size
---@param inner Size
---@return Shortener?
local function shortener(subject, length, inner)
  local outer = S.quotient(subject.size, length * inner)
  if not outer then
    return nil
  end
  local shape = { outer, length, inner }
  local axes = list.filter({ 1, 2, 3 }, function(axis)
    return shape[axis] ~= 1
  end)
  local short = tensor.replacing(subject, "temporary", subject.dtype, outer * inner)
  short.value, short.purpose = nil, "last row"
  local whole = view.dense(subject, shape):permute(axes)
  local positions = view.new(tensor.index, shape, { 0, 1, 0 }, 0):permute(axes)
  local rows = view.new(short, shape, { inner, 0, 1 }, 0):permute(axes)
  return function(source)
    local follow = source.tensor == subject and compose.through(source, whole)
    local position = follow and follow(positions)
    local is_last = position and position.offset == length - 1 and position:unbroadcast():count() == 1
    return follow and is_last and follow(rows) or nil
  end
end

---@param node Node
---@param axis integer of its output
---@param start Size
---@param count Size
---@param step Size
---@return Node that computes only that slice
local function restricted(node, axis, start, count, step)
  local is_rows = node.kind == "matmul" and axis == #node.output.shape - 1
  local result = graph.map_views(node, function(source, field)
    local has_axis = field ~= "zero"
      and (not is_rows or field == "input" or field == "output" or field == "epilogue")
    return has_axis and source:slice(axis, start, count, step) or source
  end)
  result.shape = node.shape and list.with(node.shape, axis, count)
  return result
end

---An axis may merge the positions with a batch, which is outside or inside them.
---@param node Node
---@param length Size
---@return { node: Node, inner: Size }[] the ways to compute only a last position, each with its stride
local function restrictions(node, length)
  local found, output = {}, node.output
  local can_skip = node.kind == "matmul"
    or (node.kind == "map" or node.kind == "reduce")
      and not list.find_by(E.walk(node.expr), "op", "checked")
  for axis = 1, can_skip and #output.shape - (node.kind == "matmul" and 1 or 0) or 0 do
    local others, stride = S.quotient(output.shape[axis], length), output.strides[axis]
    if others then
      table.insert(found, { node = restricted(node, axis, length - 1, others, length), inner = stride })
    end
    if others and others ~= 1 then
      table.insert(
        found,
        { node = restricted(node, axis, (length - 1) * others, others, 1), inner = stride * others }
      )
    end
  end
  return found
end

---@param node Node
---@param subject Tensor
---@param shorten Shortener
---@return Node?
local function shortened(node, subject, shorten)
  local fits = not place.needs_dense(node, subject)
  local result = graph.map_views(node, function(source)
    local short = source:root() ~= subject and source or shorten(source)
    fits = fits and short ~= nil
    return short or source
  end)
  return fits and result or nil
end

---@param uses Uses
---@param subject Tensor
---@param length Size
---@param shorten Shortener
---@return Edit?
local function without_other_rows(uses, subject, length, shorten)
  local edit, written = {}, {} ---@type Edit, table<Node[], Size>
  for reader in pairs(uses.readers[subject].nodes) do
    edit[reader] = { shortened(reader, subject, shorten) }
    if not edit[reader][1] then
      return nil
    end
  end
  for writer in pairs(uses.writers[subject].nodes) do
    edit[writer] = list.slice(
      list.collect(restrictions(writer, length), function(way)
        return shortened(way.node, subject, shorten)
      end),
      1,
      1
    )
    if not edit[writer][1] then
      return nil
    end
    written[uses.block[writer]] = (written[uses.block[writer]] or 0) + edit[writer][1].output:count()
  end
  -- Each branch of an If writes the whole of its result.
  for _, count in pairs(written) do
    if count * length ~= subject.size then
      return nil
    end
  end
  return edit
end

---@param nodes Node[]
---@return Node[] with the nodes of each branch in its place
local function through_branches(nodes)
  return list.flat_map(nodes, function(node)
    return node.kind == "branch" and through_branches(list.join(node.body, node.otherwise)) or { node }
  end)
end

---@param entry Entry
return function(entry)
  local lengths = list.unique(list.collect(entry.outputs, function(port)
    return port.all_rows ~= 1 and port.all_rows or nil
  end))
  if not lengths[1] then
    return
  end
  local uses = Uses.of(entry)
  for _, first_form in ipairs(list.reversed(through_branches(entry.nodes))) do
    for _, length in ipairs(lengths) do
      local node = uses:latest_form(first_form) --[[@as Node]]
      local subject = node and node.output and node.output.tensor --[[@as Tensor]]
      local is_plain = subject
        and subject.role == "temporary"
        and not subject.is_variable
        and uses.readers[subject]
      for _, way in ipairs(is_plain and restrictions(node, length) or {}) do
        local shorten = S.low(way.inner) >= 0 and shortener(subject, length, way.inner)
        local edit = shorten and without_other_rows(uses, subject, length, shorten)
        if edit then
          uses:edit(edit)
          break
        end
      end
    end
  end
  uses:write_back()
end
