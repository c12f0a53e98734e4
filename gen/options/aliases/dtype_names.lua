-- The spellings of element types in users' files.

local list = require("base.list")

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
}

---@param text string
---@param known string[] plain names
---@return string? dtype if it is one of them
function dtype_names.find(text, known)
  local name = text:lower():gsub("^dt_", "")
  return known[list.index_of(known, ALIASES[name] or name)]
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
