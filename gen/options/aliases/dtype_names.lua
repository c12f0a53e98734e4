-- The spellings of element types in users' files.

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
---@return string name the plain one, whether or not ingot has such a type
return function(text)
  local name = text:lower():gsub("^dt_", "")
  return ALIASES[name] or name
end
