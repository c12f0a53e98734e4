-- The spellings of element types in users' files.

local dtypes = require("ir.dtypes")

local dtype_names = {}

local ALIASES = {
  float = "float32",
  fp32 = "float32",
  half = "float16",
  fp16 = "float16",
  bf16 = "bfloat16",
  double = "float64",
  fp64 = "float64",
  hif8 = "hifloat8",
  hifloat8 = "hifloat8",
}

-- stylua: ignore
dtype_names.known = {
  "float32", "float16", "bfloat16", "hifloat8", "float64", "bool",
  "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64",
}

---@param text string
---@return string? dtype nil if ingot lacks it
function dtype_names.find(text)
  local name = text:lower():gsub("^dt_", "")
  return ALIASES[name] or rawget(dtypes, name) and name
end

---@param text string "a, b,,c"
---@return string[] slots trimmed, and with the empty ones
function dtype_names.split(text)
  local slots = {}
  for slot in (text .. ","):gmatch("([^,]*),") do
    slots[#slots + 1] = slot:match("%S.*%S") or slot:match("%S") or ""
  end
  return slots
end

return dtype_names
