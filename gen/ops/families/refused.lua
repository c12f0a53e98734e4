-- The operators of the default domain that ingot leaves out, so that each is refused with its kind.
local registry = require("ops.registry")

---@param reason string
---@param names string
local function refuse(reason, names)
  for name in names:gmatch("%S+") do
    registry.onnx.refused[name] = { reason = reason }
  end
end

refuse("it works on strings", "RegexFullMatch StringConcat StringNormalizer StringSplit")
refuse("it is text preprocessing", "TfIdfVectorizer")
refuse("its result's shape depends on the data", "ImageDecoder")
refuse("it works on packed bits", "DequantizePacked Pack Unpack")
refuse(
  "it is a fused form that ingot lacks",
  "CausalConvWithState GroupedMatMul LinearAttention LogCumSumExp"
)
