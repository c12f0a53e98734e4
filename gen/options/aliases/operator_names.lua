-- How Ascend's files and flags spell operators. source/precision/names.lua says what a kind of node is.
local operator_names = {}

---The usual name in Ascend IR of each ONNX operator that has another name there.
operator_names.usual = {
  AveragePool = "AvgPool",
  BatchNormalization = "BatchNorm",
  Clip = "ClipByValue",
  ConvTranspose = "Conv2DTranspose",
  Div = "RealDiv",
  GreaterOrEqual = "GreaterEqual",
  GRU = "DynamicGRU",
  InstanceNormalization = "InstanceNorm",
  LayerNormalization = "LayerNorm",
  LessOrEqual = "LessEqual",
  LSTM = "DynamicRNN",
  Max = "Maximum",
  Min = "Minimum",
  RMSNormalization = "RmsNorm",
  Sum = "AddN",
  Where = "Select",
}

---ATC knows these by a later version's name.
operator_names.versioned = {
  Gather = "GatherV2",
  Gemm = "MatMulV2",
  LogSoftmax = "LogSoftmaxV2",
  Softmax = "SoftmaxV2",
}

---The kind of node that each of Ascend IR's other names stands for.
operator_names.kinds = {
  Adds = "Adds",
  BNInfer = "BatchNormalization",
  BatchMatMul = "BatchMatMul",
  Bias = "Adds",
  BiasAdd = "Adds",
  Conv2D = "Conv2D",
  Conv3D = "Conv3D",
  Deconvolution = "ConvTranspose",
  DepthwiseConv2D = "DepthwiseConv2D",
  LogicalAnd = "And",
  LogicalNot = "Not",
  LogicalOr = "Or",
  MatMulV2 = "MatMulV2",
  Muls = "Muls",
  Relu6 = "Clip",
  ResizeBilinear = "Resize",
  ResizeNearestNeighbor = "Resize",
  Square = "Square",
  StridedSlice = "Slice",
}

---The kinds that each of AscIR's names stands for. ONNX has no Ne and no Rsqrt: exporters write each as two
---nodes. Max and Min are names in both languages.
operator_names.ascir = {
  Eq = { "Equal" },
  Ge = { "GreaterOrEqual" },
  Gt = { "Greater" },
  Le = { "LessOrEqual" },
  Ln = { "Log" },
  Lt = { "Less" },
  Max = { "Max", "ReduceMax" },
  Maximum = { "Max" },
  Min = { "Min", "ReduceMin" },
  Minimum = { "Min" },
  Ne = { "Equal", "Not" },
  Prod = { "ReduceProd" },
  Rsqrt = { "Sqrt", "Reciprocal" },
  Square = { "Square" },
  TrueDiv = { "Div" },
}

---The names that autofuse always computes in float32.
operator_names.always_enhanced = { "Sum", "Mean", "Prod", "ReduceSum", "ReduceMean", "ReduceProd" }

return operator_names
