-- The element types of tensors.

---@class Dtype
---@field name string
---@field bytes integer
---@field kind "bool"|"int"|"uint"|"float"
---@field c string the C type of a stored element
---@field compute string the type that arithmetic on a loaded element has
---@field format string for string.pack; the narrow floats give their bit pattern
---@field lowest number
---@field highest number for uint64, its bit pattern in a Lua integer

---@class Dtypes
---@field [string] Dtype
local dtypes = {}

---@param name string
---@param kind "bool"|"int"|"uint"|"float"
---@param c string
---@param format string
---@param lowest number
---@param highest number
---@param compute string?
local function declare(name, kind, c, format, lowest, highest, compute)
  dtypes[name] = {
    name = name,
    bytes = string.packsize(format),
    kind = kind,
    c = c,
    compute = compute or name,
    format = format,
    lowest = lowest,
    highest = highest,
  }
end

declare("bool", "bool", "uint8_t", "<I1", 0, 1)
for _, bits in ipairs({ 8, 16, 32, 64 }) do
  local signed, half = "int" .. bits, 1 << (bits - 1)
  declare(signed, "int", signed .. "_t", "<i" .. bits // 8, -half, half - 1)
  declare("u" .. signed, "uint", "u" .. signed .. "_t", "<I" .. bits // 8, 0, 2 * half - 1)
end
declare("float16", "float", "uint16_t", "<I2", -65504.0, 65504.0, "float32")
declare("bfloat16", "float", "uint16_t", "<I2", -0x1.fep127, 0x1.fep127, "float32")
declare("hifloat8", "float", "uint8_t", "<I1", -32768.0, 32768.0, "float32")
declare("float32", "float", "float", "<f", -0x1.fffffep127, 0x1.fffffep127)
declare("float64", "float", "double", "<d", -0x1.fffffffffffffp1023, 0x1.fffffffffffffp1023)

-- stylua: ignore
local onnx_names = {
  "float32", "uint8", "int8", "uint16", "int16", "int32", "int64", "string", "bool", "float16", "float64",
  "uint32", "uint64", "complex64", "complex128", "bfloat16", "float8e4m3fn", "float8e4m3fnuz", "float8e5m2",
  "float8e5m2fnuz", "uint4", "int4", "float4e2m1", "float8e8m0", "uint2", "int2", "float6e2m3", "float6e3m2",
}

local functions = {}

---The name of one of ONNX's type codes, whether or not ingot has that type.
---@param code integer
---@return string
function functions.from_onnx(code)
  return onnx_names[code] or ("type " .. code)
end

---@class Dtypes
---@field from_onnx fun(code: integer): string
return setmetatable(dtypes, { __index = functions })
