-- Scan. A shape is the same at each turn.
local bodies = require("ops.bodies")
local common = require("ops.common")
local errors = require("base.errors")
local list = require("base.list")
local registry = require("ops.registry")

local define = registry.family("Control flow")

---@param node Call
---@param name string an attribute with an entry for each scan input or output
---@param count integer
---@return integer[]
local function entries(node, name, count)
  local values = node[name] or list.repeated(0, count)
  common.check(#values == count, "%s has %d entries but must have %d", name, #values, count)
  return values
end

---@param x View
---@param direction integer
---@return View
local function directed(x, direction)
  common.check(direction == 0 or direction == 1, "a direction is %d but must be 0 or 1", direction)
  return direction == 1 and x:reverse(1) or x
end

---@param b Builder
---@param node Call
---@param inputs View[]
---@param sample LoopTurn? in opset 8's batch
---@return View[]
local function scan(b, node, inputs, sample)
  local scanned = node.num_scan_inputs
  local is_in_range = scanned > 0 and scanned <= #inputs
  common.check(is_in_range, "num_scan_inputs is %d but must be from 1 to %d", scanned, #inputs)
  local states = #inputs - scanned
  bodies.check_signature(node.body, "body", #inputs, math.max(node.output_count, states))
  local axes = entries(node, "scan_input_axes", scanned)
  local directions = entries(node, node.opset < 9 and "directions" or "scan_input_directions", scanned)
  local sequences = list.map(list.slice(inputs, states + 1), function(x, index)
    return directed(x:move_axis(common.axis(axes[index], #x.shape), 1), directions[index])
  end)
  local initial = list.slice(inputs, 1, states)
  local variables = bodies.carriers(b, node.body, initial, 0, 0)
  local results = bodies.walk(b, sequences, variables, function(values, number)
    local function turn()
      return sample and sample() * (1 << 32) + number() or number()
    end
    local given = bodies.tensors(node.subgraph(node.body, values, turn), "an output of its body")
    return bodies.next_values(variables, initial, given)
  end)
  axes = entries(node, "scan_output_axes", #results - states)
  directions = entries(node, "scan_output_directions", #results - states)
  for index, axis in ipairs(axes) do
    local stacked = directed(results[states + index], directions[index])
    results[states + index] = stacked:move_axis(1, common.axis(axis, #stacked.shape))
  end
  return results
end

define("Scan", "control", {
  inputs = "aa+",
  attributes = {
    body = registry.required("graph"),
    num_scan_inputs = registry.required("int"),
    directions = registry.optional("ints"),
    scan_input_axes = registry.optional("ints"),
    scan_input_directions = registry.optional("ints"),
    scan_output_axes = registry.optional("ints"),
    scan_output_directions = registry.optional("ints"),
  },
  sets_types = true,
  note = "Opset 8's `sequence_lens` is not supported.",
  lower = function(b, node, first, ...)
    if node.opset >= 9 then
      common.check(not node.directions, "the attribute directions became scan_input_directions in opset 9")
      return table.unpack(scan(b, node, bodies.all_given(first, ...)))
    elseif first then
      errors.input(
        "its sequence_lens is not supported; leave it out, or export the model for opset 9 or later"
      )
    end
    common.check(not node.scan_input_directions, "the attribute scan_input_directions needs opset 9")
    -- In opset 8 every input and output has a batch axis first.
    local batches = bodies.all_given(...)
    common.check(#batches > 0, "it has no inputs")
    for _, batch in ipairs(batches) do
      common.check_rank(batch, "input", 1)
    end
    return table.unpack(bodies.walk(b, batches, {}, function(inputs, sample)
      return scan(b, node, inputs, sample)
    end))
  end,
})
