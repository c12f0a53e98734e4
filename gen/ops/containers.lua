-- The values that are no tensors: sequences, and the empty optional. They exist only in a lowering.
-- An optional that has an element is that element.
local S = require("ir.size")
local errors = require("base.errors")
local limits = require("base.limits")
local list = require("base.list")
local tensor = require("ir.tensor")
local view = require("ir.view")

---It stands where a view would, over a tensor without elements, so most walks need no case for it.
---@class Container: View
---@field dtype "sequence"|"optional"
---@field shape Size[] a sequence's length
---@field runs View[] each has neighbours of one shape along its first axis, whose size a run may choose
---@field earlier Container? in a loop's body: stands for what came before this turn, and before `runs`
---@field piece (fun(position: Size): View)? finds an element without `runs`
local Container = setmetatable({}, view.class)
Container.__index = Container

local containers = {}

---How messages call each kind.
containers.KINDS = { sequence = "a sequence", optional = "an empty optional" }

function Container.is_constant()
  return false
end

function Container.count()
  return 0
end

---@param dtype "sequence"|"optional"
---@param runs View[]
---@param earlier Container?
---@return Container
function containers.new(dtype, runs, earlier)
  local length = 0 ---@type Size
  for _, run in ipairs(runs) do
    if run.dtype ~= runs[1].dtype then
      errors.input("a sequence cannot hold both %s and %s; add a Cast to the model", runs[1].dtype, run.dtype)
    end
    length = length + run.shape[1]
  end
  local bare = view.new(
    tensor.new("temporary", dtype, dtype, 0),
    { dtype == "sequence" and length or nil },
    {},
    0
  )
  list.merge(bare, { runs = runs, earlier = earlier, is_symbolic = false })
  return setmetatable(bare, Container) --[[@as Container]]
end

---@param value Operand
---@return Container?
function containers.of(value)
  return getmetatable(value) == Container and value --[[@as Container]] or nil
end

---@param value { dtype: string? }
---@param what string
function containers.check_tensor(value, what)
  if containers.KINDS[value.dtype] then
    local remedy = value.dtype == "sequence" and "take tensors from it with SequenceAt or ConcatFromSequence"
    local wrong = "%s is %s but must be a tensor; %s"
    errors.input(wrong, what, containers.KINDS[value.dtype], remedy or "give it an element")
  end
end

---@param elements View[]
---@return Container
function containers.sequence(elements)
  local runs = list.map(elements, function(element)
    containers.check_tensor(element, "an element of its sequence")
    return element:insert_axis(1)
  end)
  return containers.new("sequence", runs)
end

---@param sequence Container
---@param runs View[]
---@return Container
function containers.extended(sequence, runs)
  return runs[1] and containers.new("sequence", list.join(sequence.runs, runs), sequence.earlier) or sequence
end

---For whatever does more with a sequence than append to it.
---@param sequence Container
---@return Size
function containers.length(sequence)
  if sequence.earlier then
    errors.input(
      "it needs all of a sequence that its loop changes, so the loop must be known to end within %d turns; "
        .. "give it a constant trip count, or only append to the sequence",
      limits.unrolled_turns
    )
  end
  return sequence.shape[1]
end

---@param sequence Container
---@return Size[] of the elements in each run
function containers.counts(sequence)
  return list.field(list.field(sequence.runs, "shape"), 1)
end

---@param sequence Container
---@return View[]? the elements of its runs, if they are a fixed number that can be compiled one by one
function containers.elements(sequence)
  if not S.are_fixed(containers.counts(sequence)) or sequence.shape[1] > limits.unrolled_turns then
    return nil
  end
  return list.flat_map(sequence.runs, function(run)
    return list.map(list.range(0, S.high(run.shape[1]) - 1), function(position)
      return run:select(1, position)
    end)
  end)
end

---@param b Builder
---@param sequence Container
---@return View its runs as one
function containers.stacked(b, sequence)
  local first = sequence.runs[1] or errors.misfit("its sequence is empty; correct the model")
  for _, run in ipairs(sequence.runs) do
    local one, other = list.slice(first.shape, 2), list.slice(run.shape, 2)
    if not list.equal(one, other) then
      errors.input(
        "a run would choose among a sequence's tensors of shapes %s and %s; "
          .. "give them one shape, or make the sequence's length and the positions in it constants",
        one,
        other
      )
    end
  end
  return b:concat(sequence.runs, 1)
end

return containers
