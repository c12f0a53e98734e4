-- Operators on sequences and optionals. Only joining, and a position that the data chooses, copy anything.
local S = require("ir.size")
local bodies = require("ops.bodies")
local common = require("ops.common")
local containers = require("ops.containers")
local cuts = require("ops.cuts")
local joined = require("ops.joined")
local knowledge = require("ir.builder.knowledge")
local list = require("base.list")
local registry = require("ops.registry")
local view = require("ir.view")

local define = registry.family("Sequences and optionals")

---@param b Builder
---@param position View of rank 0
---@return Size? its value, if that follows from constants and sizes
local function known_position(b, position)
  local value = (position:is_constant() or knowledge.follows_sizes(position))
    and common.sizes(b, position, "position")[1]
  return value and cuts.is_derived(b, value) and value or nil
end

---@param position Size which may count from the end
---@param length Size
---@param last Size the highest that is valid
---@return Size
local function from_start(position, length, last)
  local is_valid = S.all(S.at_most(-length, position), S.at_most(position, last))
  common.check(is_valid, "position %d is out of range for a sequence of %d", position, length)
  return S.choose(S.less(position, 0), position + length, position)
end

---@param b Builder
---@param position View
---@return Size
local function place_of_change(b, position)
  position = common.scalar(position, "position")
  return known_position(b, position) or common.value(position, "position") --[[@as integer]]
end

---@param sequence Container
---@param first Size
---@param stop Size
---@return View[] the runs of its elements from `first` to before `stop`
local function between(sequence, first, stop)
  local start = 0 ---@type Size
  return list.collect(sequence.runs, function(run)
    local length = run.shape[1]
    local from, to = S.clamp(first - start, 0, length), S.clamp(stop - start, 0, length)
    start = start + length
    return S.high(to - from) > 0 and (to - from == length and run or run:slice(1, from, to - from)) or nil
  end)
end

define("SequenceEmpty", "container", {
  inputs = "",
  attributes = { dtype = registry.optional("int") },
  lower = function()
    return containers.sequence({})
  end,
})

define("SequenceConstruct", "container", {
  inputs = "At+",
  lower = function(_, _, ...)
    return containers.sequence({ ... })
  end,
})

define("SequenceLength", "measure", {
  inputs = "S",
  lower = function(b, _, sequence)
    ---@cast sequence Container
    return b:from_sizes("int64", {}, { containers.length(sequence) })
  end,
})

define("SequenceAt", "container", {
  inputs = "SI",
  note = "If the data chooses the position, the tensors must have one shape.",
  lower = function(b, _, sequence, position_input)
    ---@cast sequence Container
    position_input = common.scalar(position_input, "position")
    local length, position = containers.length(sequence), known_position(b, position_input)
    if position then
      position = from_start(position, length, length - 1)
      if sequence.piece then
        return sequence.piece(position)
      end
      for index, run in ipairs(sequence.runs) do
        local is_here = index == #sequence.runs or S.less(position, run.shape[1])
        if is_here == true then
          return run:select(1, position)
        elseif is_here then
          break
        end
        position = position - run.shape[1]
      end
    end
    local stacked = containers.stacked(b, sequence)
    if b.rehearsal and #sequence.runs > 1 and not stacked:is_constant() then
      b.rehearsal.joins_each_turn = true
    end
    local call = { axis = 0 } ---@type any
    return registry.onnx.operators.Gather.lower(b, call, stacked, position_input)
  end,
})

define("SequenceInsert", "container", {
  inputs = "SAi",
  note = "The position must follow from constants and sizes.",
  lower = function(b, _, sequence, x, position_input)
    ---@cast sequence Container
    local added = { x:insert_axis(1) }
    if not position_input then
      return containers.extended(sequence, added)
    end
    local length = containers.length(sequence)
    local position = from_start(place_of_change(b, position_input), length, length)
    local runs = list.join(between(sequence, 0, position), added, between(sequence, position, length))
    return containers.new("sequence", runs)
  end,
})

define("SequenceErase", "container", {
  inputs = "Si",
  note = "The position must follow from constants and sizes.",
  lower = function(b, _, sequence, position_input)
    ---@cast sequence Container
    local length = containers.length(sequence)
    local position =
      from_start(position_input and place_of_change(b, position_input) or -1, length, length - 1)
    local runs = list.join(between(sequence, 0, position), between(sequence, position + 1, length))
    return containers.new("sequence", runs)
  end,
})

---@param x View
---@param axis integer
---@param length Size of each piece but the last, which may be shorter
---@return Container
local function in_equal_pieces(x, axis, length)
  local size = x.shape[axis]
  local function run(start, count, each)
    local first = x:slice(axis, start, each)
    local strides = list.join({ x.strides[axis] * length }, first.strides)
    return S.high(count) > 0 and view.new(x.tensor, list.join({ count }, first.shape), strides, first.offset)
      or nil
  end
  local whole, rest = size // length, size % length
  local runs = list.join({ run(0, whole, length) }, { run(whole * length, S.least(rest, 1), rest) })
  local sequence = containers.new("sequence", runs)
  function sequence.piece(position)
    return x:slice(
      axis,
      position * length,
      rest == 0 and length or S.clamp(size - position * length, 0, length)
    )
  end
  return sequence
end

define("SplitToSequence", "container", {
  inputs = "Ai",
  attributes = { axis = 0, keepdims = 1 },
  note = "`keepdims` also holds for a scalar split of 1, as in ONNX Runtime and PyTorch's `unbind`.",
  lower = function(b, node, x, split)
    local axis = common.axis(node.axis, #x.shape)
    split = split or b:fill("int64", {}, 1)
    common.check_rank(split, "split", 0, 1)
    local lengths = common.sizes(b, split, "split")
    if #split.shape == 1 then
      return containers.sequence(common.pieces(b, x, axis, lengths))
    elseif lengths[1] == 1 and node.keepdims == 0 then
      return containers.new("sequence", { x:move_axis(axis, 1) })
    end
    common.check(S.less(0, lengths[1]), "its split is %d but must be positive", lengths[1])
    local longest = math.max(S.high(x.shape[axis]), 1)
    return in_equal_pieces(x, axis, S.most(cuts.bounded(b, S.least(lengths[1], longest), longest), 1))
  end,
})

define("ConcatFromSequence", "container", {
  inputs = "S",
  attributes = { axis = registry.required("int"), new_axis = registry.choice(0, 1) },
  lower = function(b, node, sequence)
    ---@cast sequence Container
    common.check(S.less(0, containers.length(sequence)), "its sequence is empty")
    local rank = #sequence.runs[1].shape - 1
    local axis = common.axis(node.axis, rank + node.new_axis)
    local parts = list.map(sequence.runs, function(run)
      common.check(#run.shape - 1 == rank, "it cannot join tensors of ranks %d and %d", rank, #run.shape - 1)
      local shape, part = list.slice(run.shape, 2), run:move_axis(1, axis)
      return node.new_axis == 1 and part
        or b:reshape(part, list.with(shape, axis, run.shape[1] * shape[axis]))
    end)
    return joined(b, parts, axis)
  end,
})

---@param b Builder
---@param inputs View[]
---@param turn fun(given: View[], number: LoopTurn): View[]
---@return Container[]
local function mapped_in_a_loop(b, inputs, turn)
  local stacks = list.map(list.collect(inputs, containers.of), function(sequence)
    return containers.stacked(b, sequence)
  end)
  local results = bodies.walk(b, stacks, {}, function(rows, number)
    local given = list.map(inputs, function(input)
      return containers.of(input) and table.remove(rows, 1) or input
    end)
    return turn(given, number)
  end)
  return list.map(results, function(stacked)
    return containers.new("sequence", { stacked })
  end)
end

define("SequenceMap", "control", {
  inputs = "Sv+",
  attributes = { body = registry.required("graph") },
  sets_types = true,
  note = "If a run chooses the length, each sequence's tensors must have one shape.",
  lower = function(b, node, ...)
    local inputs = bodies.all_given(...)
    bodies.check_signature(node.body, "body", #inputs, node.output_count)
    local function turn(given, number)
      return bodies.tensors(node.subgraph(node.body, given, number), "an output of its body")
    end
    local length, elements, is_listed = containers.length(inputs[1] --[[@as Container]]), {}, true
    for index, input in ipairs(inputs) do
      local sequence = containers.of(input)
      if sequence then
        local own = containers.length(sequence)
        common.check(S.equal(own, length), "its sequences have the lengths %d and %d", length, own)
        elements[index] = containers.elements(sequence)
        is_listed = is_listed and elements[index] ~= nil
      end
    end
    if not is_listed then
      return table.unpack(mapped_in_a_loop(b, inputs, turn))
    end
    local turns = list.map(elements[1], function(_, position)
      local given = list.map(inputs, function(input, index)
        return elements[index] and elements[index][position] or input
      end)
      return turn(given, function()
        return b:fill("int64", {}, position - 1)
      end)
    end)
    return table.unpack(list.map(node.body.outputs, function(_, index)
      return containers.sequence(list.field(turns, index))
    end))
  end,
})

define("Optional", "container", {
  inputs = "v",
  attributes = { type = registry.optional("other") },
  lower = function(_, _, element)
    return element or containers.new("optional", {})
  end,
})

define("OptionalHasElement", "container", {
  inputs = "v",
  lower = function(b, _, optional)
    return b:fill("bool", {}, optional and optional.dtype ~= "optional" and 1 or 0)
  end,
})

define("OptionalGetElement", "container", {
  inputs = "V",
  lower = function(_, _, optional)
    common.check(optional.dtype ~= "optional", "its optional is empty")
    return optional
  end,
})
