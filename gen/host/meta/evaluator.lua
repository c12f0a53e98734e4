---@meta evaluator
-- Bulk work on constant tensors. Every access is checked against its buffer.
local evaluator = {}

---@class Place
---@field buffer Buffer?
---@field strides integer[]?
---@field offset integer?

---The list part holds the numbers of the steps that are its operands. A load or a store adds its first
---operand to its place, and a store writes its second.
---@class EvaluatorStep: Place
---@field [integer] integer
---@field kind? "const"|"index"|"load"|"store"|"cast"|"bitcast"|"apply"
---@field dtype string?
---@field from string? the type of the last operand
---@field primitive string?
---@field value number?

---Runs the steps for each element of the shape, in row-major order.
---@param shape integer[]
---@param steps EvaluatorStep[]
---@return boolean whether every checked index was in range
function evaluator.run(shape, steps) end

---@param shape integer[]
---@param to Place
---@param from Place
---@param dtype string
function evaluator.copy(shape, to, from, dtype) end

---Converts between float types.
---@param buffer Buffer
---@param from string
---@param to string
---@param highest number? what a finite value that overflows becomes, with its sign; by default, infinity
---@return Buffer
---@return integer overflows
function evaluator.convert(buffer, from, to, highest) end

---@param buffer Buffer of float32
---@param dtype string a float of 16 bits
---@return Buffer? nil if that would change a value, or one is NaN
function evaluator.narrow_exactly(buffer, dtype) end

---Zeros are left out, and NaN counts as infinity.
---@param buffer Buffer of float32
---@return number smallest
---@return number largest
---@return number grain the largest power of two of which all are multiples
function evaluator.magnitudes(buffer) end

---@param buffer Buffer
---@param dtype string
---@return string the elements as the lines of a C initialiser
function evaluator.literals(buffer, dtype) end

return evaluator
