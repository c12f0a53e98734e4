---@meta host.onnx
-- Turns the messages of onnx.proto into tables, and decodes tensors' elements: onnx.c.

local onnx = {}

---@param message "Model"|"Graph"|"Tensor"
---@param encoded Buffer not needed afterwards
---@param ceiling integer bytes of memory that the parser may take
---@return userdata? parsed
---@return "malformed"|"too large"|nil
function onnx.parse(message, encoded, ceiling) end

---Frees the parsed message. A field that is absent or has no elements is nil in the table.
---@param parsed userdata
---@return table
function onnx.take_table(parsed) end

---Keeps the low bytes of each element.
---@param source Buffer
---@param from integer bytes in an element
---@param to integer
---@return Buffer
function onnx.narrow(source, from, to) end

---@param source Buffer
---@param width integer bytes in an element
---@return Buffer bytes each 0 or 1
function onnx.to_bools(source, width) end

---@param source Buffer elements with no gaps, from the low bits of each byte up
---@param bits integer in an element, at most 8
---@param count integer
---@return Buffer bytes one for each element
function onnx.unpack(source, bits, count) end

---Writes a sparse tensor's values into `dense`.
---@param dense Buffer
---@param values Buffer
---@param width integer bytes in a value
---@param indices Buffer for each value, one int64 per extent
---@param extents integer[]
---@return boolean fits false if the indices are too many, too few or out of range
function onnx.scatter(dense, values, width, indices, extents) end

return onnx
