-- The operators of the default domain that ingot leaves out, so that each is refused with its kind.
local registry = require("ops.registry")

---@param reason string
---@param names string
---@param outline Outline?
local function refuse(reason, names, outline)
  for name in names:gmatch("%S+") do
    registry.onnx.refused[name] = { reason = reason, outline = outline }
  end
end

refuse("it works on strings", "RegexFullMatch StringConcat StringNormalizer StringSplit")
refuse("it is text preprocessing", "TfIdfVectorizer")
refuse(
  "it works on sequences, which PyTorch writes less often with dynamo=False",
  [[ConcatFromSequence SequenceAt SequenceConstruct SequenceEmpty SequenceErase SequenceInsert
    SequenceLength SequenceMap SplitToSequence]]
)
refuse("it works on optionals", "Optional OptionalGetElement OptionalHasElement")
refuse("its result's shape depends on the data", "ImageDecoder")
refuse("it works on packed bits", "DequantizePacked Pack Unpack")
refuse(
  "it is a fused form that ingot lacks",
  "CausalConvWithState GroupedMatMul LinearAttention LogCumSumExp"
)

local RANDOM = "its result is random"

refuse(RANDOM, "Bernoulli RandomNormalLike RandomUniformLike", function(x)
  return x and x.shape, x and x.dtype or "float32"
end)

refuse(RANDOM, "RandomNormal RandomUniform", function(_, attribute)
  return attribute("shape", "ints"), "float32"
end)

refuse(RANDOM, "Multinomial", function(x, attribute)
  return x and #x.shape == 2 and { x.shape[1], attribute("sample_size", "int") or 1 } or nil, "int32"
end)
