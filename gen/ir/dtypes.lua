-- The element types of tensors, each with all its traits.
--
-- A narrow float is stored as a bit pattern and computes in float32. Its prelude, templates/dtypes/NAME.h,
-- defines NAME_widen, NAME_narrow, vf_round_NAME, vf_load_NAME and vf_store_NAME for the kernels, the
-- evaluator and the binary alike. A target with instructions for the last three may replace them.
--
-- A storage type, such as int4 or float8e4m3fn, has no arithmetic. An element is a byte with a code in its
-- low bits, and ir/expr/codes.lua converts it by the type's encoding.
local list = require("base.list")

---@class Encoding
---@field kind "int"|"uint"|"float"
---@field lowest integer? of an integer, like the next
---@field highest integer?
---@field fraction_bits integer? of a float, like the rest
---@field bias integer?
---@field top integer? the code of the largest number
---@field nan integer? the code that NaN becomes
---@field has_infinity boolean?
---@field is_power boolean? it has no sign and no zero

---@class DtypeTraits
---@field name string
---@field kind "bool"|"int"|"uint"|"float"|"code"
---@field bytes integer
---@field bits integer? that an element takes in a model's file; by default, all those of its bytes
---@field encoding Encoding? of a storage type, whose other traits are those of its byte
---@field highest number for uint64, its bit pattern in a Lua integer
---@field lowest number? by default, the negative of the highest
---@field c string? the C type of a stored element; by default, the unsigned integer of its size
---@field compute string? the type that arithmetic on a loaded element has; by default, its own
---@field format string? for string.pack, if it computes in its own type
---@field is_scalar boolean? lanes cannot hold it
---@field onnx integer? its code in ONNX, like the next two in their formats
---@field npy string?
---@field safetensors string?
---@field ml_dtypes string? its name in that package, if NumPy itself lacks it
---@field fraction_bits integer? of a float: the most that any value has
---@field overflow number? of a narrow float: the least magnitude that rounds beyond the highest
---@field smallest_normal number? of a narrow float, if scaled weights may fall below it and lose their digits
---@field is_dear_to_load boolean? so kernels widen each element once, and whole runs by its widen_run_NAME
---@field conversion_cost integer? of a narrow float, in the units of a primitive's cost
---@field has_one_zero boolean? so rounding before or after a Relu is the same
---@field store_rounds boolean? its vector store takes values that are not yet rounded

---@class Dtype: DtypeTraits
---@field lowest number
---@field c string
---@field compute string
---@field bits integer
---@field plain string the type that the evaluator and the vectors' loads and stores take it for

---@class Dtypes
---@field [string] Dtype
---@field all Dtype[] in the order of declaration, like the next two
---@field narrow_floats Dtype[]
---@field arithmetic Dtype[] all but the storage types
---@field find fun(format: "onnx"|"npy"|"safetensors", code: any): Dtype?
---@field codes fun(format: "npy"|"safetensors"): string[]
---@field from_onnx fun(code: integer): string
local dtypes = {}

-- Behind a metatable, so that `pairs` and `rawget` see only the types.
local queries = { all = {}, narrow_floats = {}, arithmetic = {} }

---@param dtype DtypeTraits
local function declare(dtype)
  dtype.lowest, dtype.compute = dtype.lowest or -dtype.highest, dtype.compute or dtype.name
  dtype.c = dtype.c or ("uint%d_t"):format(8 * dtype.bytes)
  dtype.bits = dtype.bits or (8 * dtype.bytes)
  dtypes[dtype.name] = dtype --[[@as Dtype]]
  dtypes[dtype.name].plain = dtype.encoding and "uint8" or dtype.name
  table.insert(queries.all, dtype)
  if not dtype.encoding then
    table.insert(queries.arithmetic, dtype)
  end
  if dtype.kind == "float" and dtype.compute ~= dtype.name then
    -- E.stored_dtype counts on the whole numbers up to 8, and f64_sticky leaves room for 11 bits.
    assert(dtype.fraction_bits >= 2 and dtype.fraction_bits <= 10, "a narrow float has 2 to 10 fraction bits")
    table.insert(queries.narrow_floats, dtype)
  end
end

-- stylua: ignore start
declare({
  name = "float32", kind = "float", bytes = 4, c = "float", format = "<f",
  highest = 0x1.fffffep127, fraction_bits = 23,
  onnx = 1, npy = "f4", safetensors = "F32",
})
declare({
  name = "float16", kind = "float", bytes = 2, compute = "float32", conversion_cost = 2, store_rounds = true,
  highest = 65504.0, overflow = 65520.0, smallest_normal = 0x1p-14, fraction_bits = 10,
  onnx = 10, npy = "f2", safetensors = "F16",
})
declare({
  name = "bfloat16", kind = "float", bytes = 2, compute = "float32", conversion_cost = 4,
  highest = 0x1.fep127, overflow = 0x1.ffp127, fraction_bits = 7,
  onnx = 16, npy = "V2", safetensors = "BF16", ml_dtypes = "bfloat16",
})
declare({
  name = "hifloat8", kind = "float", bytes = 1, compute = "float32", conversion_cost = 20,
  is_dear_to_load = true, store_rounds = true, has_one_zero = true,
  highest = 32768.0, overflow = 40960.0, fraction_bits = 3,
})
declare({
  name = "float64", kind = "float", bytes = 8, c = "double", format = "<d", is_scalar = true,
  highest = 0x1.fffffffffffffp1023, fraction_bits = 52,
  onnx = 11, npy = "f8", safetensors = "F64",
})
declare({
  name = "bool", kind = "bool", bytes = 1, format = "<I1", lowest = 0, highest = 1,
  onnx = 9, npy = "b1", safetensors = "BOOL",
})
for place, onnx in ipairs({ 3, 5, 6, 7 }) do
  local bytes, bits = 1 << place - 1, 4 << place
  declare({
    name = "int" .. bits, kind = "int", bytes = bytes, c = "int" .. bits .. "_t", format = "<i" .. bytes,
    lowest = -1 << bits - 1, highest = (1 << bits - 1) - 1,
    onnx = onnx, npy = "i" .. bytes, safetensors = "I" .. bits,
  })
end
for place, onnx in ipairs({ 2, 4, 12, 13 }) do
  local bytes, bits = 1 << place - 1, 4 << place
  declare({
    name = "uint" .. bits, kind = "uint", bytes = bytes, format = "<I" .. bytes, is_scalar = bits == 64,
    lowest = 0, highest = (1 << bits) - 1,
    onnx = onnx, npy = "u" .. bytes, safetensors = "U" .. bits,
  })
end

---@param name string
---@param bits integer
---@param onnx integer
---@param ml_dtypes string
---@param encoding table an Encoding, by default a float's
local function declare_storage(name, bits, onnx, ml_dtypes, encoding)
  encoding.kind = encoding.kind or "float"
  declare({
    name = name, kind = "code", bytes = 1, bits = bits, encoding = encoding, format = "<I1",
    lowest = 0, highest = 255, onnx = onnx, npy = "V1", ml_dtypes = ml_dtypes,
  })
end
declare_storage("int4", 4, 22, "int4", { kind = "int", lowest = -8, highest = 7 })
declare_storage("uint4", 4, 21, "uint4", { kind = "uint", lowest = 0, highest = 15 })
declare_storage("int2", 2, 26, "int2", { kind = "int", lowest = -2, highest = 1 })
declare_storage("uint2", 2, 25, "uint2", { kind = "uint", lowest = 0, highest = 3 })
declare_storage("float4e2m1", 4, 23, "float4_e2m1fn", { fraction_bits = 1, bias = 1, top = 0x07 })
declare_storage("float6e2m3", 6, 27, "float6_e2m3fn", { fraction_bits = 3, bias = 1, top = 0x1f })
declare_storage("float6e3m2", 6, 28, "float6_e3m2fn", { fraction_bits = 2, bias = 3, top = 0x1f })
declare_storage("float8e4m3fn", 8, 17, "float8_e4m3fn", {
  fraction_bits = 3, bias = 7, top = 0x7e, nan = 0x7f,
})
declare_storage("float8e4m3fnuz", 8, 18, "float8_e4m3fnuz", {
  fraction_bits = 3, bias = 8, top = 0x7f, nan = 0x80,
})
declare_storage("float8e5m2", 8, 19, "float8_e5m2", {
  fraction_bits = 2, bias = 15, top = 0x7b, nan = 0x7e, has_infinity = true,
})
declare_storage("float8e5m2fnuz", 8, 20, "float8_e5m2fnuz", {
  fraction_bits = 2, bias = 16, top = 0x7f, nan = 0x80,
})
declare_storage("float8e8m0", 8, 24, "float8_e8m0fnu", {
  fraction_bits = 0, bias = 127, top = 0xfe, nan = 0xff, is_power = true,
})

-- For the messages that refuse them.
local OTHER_ONNX_TYPES = { [8] = "string", [14] = "complex64", [15] = "complex128" }
-- stylua: ignore end

---@param format "onnx"|"npy"|"safetensors"
---@param code any as a file has it
---@return Dtype?
function queries.find(format, code)
  return code ~= nil and list.find_by(queries.all, format, code) or nil
end

---@param format "npy"|"safetensors"
---@return string[] its codes for ingot's types, sorted
function queries.codes(format)
  local codes = {}
  for _, dtype in ipairs(queries.all) do
    codes[#codes + 1] = dtype[format]
  end
  table.sort(codes)
  return codes
end

---The name of one of ONNX's type codes, whether or not ingot has that type.
---@param code integer
---@return string
function queries.from_onnx(code)
  local dtype = queries.find("onnx", code)
  return dtype and dtype.name or OTHER_ONNX_TYPES[code] or ("type " .. code)
end

return setmetatable(dtypes, { __index = queries })
