-- Tensors: flat runs of elements. Shapes belong to the views that look at them.
local S = require("ir.size")
local dtypes = require("ir.dtypes")
local errors = require("base.errors")
local limits = require("base.limits")
local list = require("base.list")

---@alias Role
---| "input"
---| "output"
---| "constant" has `data`, or `pack` to make it when it is written out
---| "temporary" lives in the arena
---| "private" lives in a worker's scratch, for one iteration of a parallel loop
---| "moving" a place in `base` that advances with `loop`
---| "index" has no storage: element k is k

---One of the model's own tensors, as it lies in memory.
---@class ModelValue
---@field name string
---@field shape Size[]
---@field strides Size[]

---@class Tensor
---@field id integer tells tensors apart in keys; never part of the output
---@field role Role
---@field name string
---@field purpose string? tells the C's reader apart the tensors that ingot makes for one node
---@field value ModelValue? that it holds, perhaps rounded or packed
---@field dtype string
---@field size Size in elements. Its room is the bound of that
---@field data Buffer?
---@field pack (fun(): Buffer)?
---@field listing (fun(): string)? its elements as C, with comments that say what they mean
---@field layout string? how the model's elements lie in it, if strides cannot say
---@field floats View? the weights that its words stand for
---@field dequantised LevelsBehind? the constants that its floats are made from
---@field base Tensor?
---@field loop LoopSpace?
---@field is_variable boolean? it takes new values after it has been read
---@field drops_padding boolean? a cache whose new rows a branch moves down, over rows that do not count
---@field is_overwritten boolean? a state in one copy, whose old rows a run may change
---@field knowledge Knowledge? of its elements, while the model is lowered
---@field steps Size[]? how far a moving tensor advances along each axis of its loop

---@class LoopSpace
---@field shape Size[]

local tensor = {}
local last_id = 0

---The element count of a shape that a model asked for, refused if it is beyond the limits.
---@param dtype string
---@param shape Size[]
---@return Size
function tensor.checked_size(dtype, shape)
  local bytes = dtypes[dtype].bytes + 0.0
  for _, size in ipairs(shape) do
    if S.high(size) < 0 then
      errors.misfit("the shape %s has a negative size", shape)
    end
    bytes = bytes * math.max(S.high(size), 1)
  end
  -- Sizes that depend on each other may have a far smaller product, if it can be worked out without overflow.
  if bytes > limits.tensor_bytes and bytes < 2 ^ 62 and not S.are_fixed(shape) then
    bytes = dtypes[dtype].bytes * math.max(S.high(list.product(shape)), 1)
  end
  if bytes > limits.tensor_bytes then
    errors.input(
      "a %s tensor of shape %s is above the limit of %d bytes; use smaller shapes",
      dtype,
      S.are_fixed(shape) and shape or list.show(shape) .. ", at most " .. list.show(S.bounds(shape)) .. ",",
      limits.tensor_bytes
    )
  end
  return list.product(shape)
end

---@param role Role
---@param name string
---@param dtype string
---@param size Size
---@return Tensor
function tensor.new(role, name, dtype, size)
  last_id = last_id + 1
  return { id = last_id, role = role, name = name, dtype = dtype, size = size }
end

---A tensor that takes another's place, and so its name.
---@param original Tensor
---@param role Role
---@param dtype string
---@param size Size
---@return Tensor
function tensor.replacing(original, role, dtype, size)
  local made = tensor.new(role, original.name, dtype, size)
  made.purpose, made.value = original.purpose, original.value
  return made
end

---@param whole View that the model has a name for
---@param name string
---@return View whole
function tensor.hold(whole, name)
  whole.tensor.name, whole.tensor.value = name, { name = name, shape = whole.shape, strides = whole.strides }
  return whole
end

---@param made View of a new tensor
---@param purpose string?
---@return View made
function tensor.for_purpose(made, purpose)
  made.tensor.purpose = purpose
  return made
end

---@param base Tensor
---@param loop LoopSpace
---@param steps Size[]
---@return Tensor
function tensor.moving(base, loop, steps)
  local moving = tensor.replacing(base, "moving", base.dtype, base.size)
  moving.base, moving.loop, moving.steps = base, loop, steps
  return moving
end

---@param subject Tensor
---@return Tensor the tensor that owns the storage
function tensor.root(subject)
  return subject.base and tensor.root(subject.base) or subject
end

---@param subject Tensor
---@return integer at its bound
function tensor.bytes(subject)
  return S.high(subject.size) * dtypes[subject.dtype].bytes
end

tensor.index = tensor.new("index", "index", "int64", math.maxinteger)

-- What the workspace holds for the random operators: the seed and the count of runs, in two words each.
tensor.draws = tensor.new("input", "seed and run", "uint32", 4)

return tensor
