-- Conversions between element types.
local E = require("ir.expr")
local codes = require("ir.expr.codes")
local common = require("ops.common")
local dtypes = require("ir.dtypes")
local registry = require("ops.registry")

local define = registry.family("Casts")

-- ONNX gives these two a meaning only for conversions to float8.
local SATURATE, ROUND_MODE = 1, registry.choice("up", "down", "nearest")

---@param b Builder
---@param node Call
---@param x View
---@param dtype string
---@return Operand
local function cast(b, node, x, dtype)
  return dtypes[dtype].encoding and codes.cast(x, dtype, node --[[@as CastOptions]]) or b:cast(x, dtype)
end

define("Cast", "cast", {
  inputs = "A",
  attributes = { to = registry.required("int"), saturate = SATURATE, round_mode = ROUND_MODE },
  note = "Floats saturate into integers, with NaN as 0; integers wrap. "
    .. "A 2-bit or 4-bit integer takes the low bits of the cast to int32.",
  last_bits = function(node)
    local to = dtypes.find("onnx", (node.attributes.to or {}).value)
    return not (to and to.kind == "float") and 1 or nil
  end,
  image_axes = "kept",
  keeps_indices = true,
  lower = function(b, node, x)
    return cast(b, node, x, common.dtype(node.to))
  end,
})

define("CastLike", "cast", {
  inputs = "AA",
  attributes = { saturate = SATURATE, round_mode = ROUND_MODE },
  note = "As Cast.",
  last_bits = function()
    return 1
  end,
  lower = function(b, node, x, like)
    return cast(b, node, x, like.dtype)
  end,
})

define("BitCast", "cast", {
  inputs = "A",
  attributes = { to = registry.required("int") },
  note = "A signalling NaN may become quiet, and a bool is always 0 or 1.",
  scores = "unknown",
  reads_as_stored = false,
  lower = function(_, node, x)
    local to = common.dtype(node.to)
    common.check(dtypes[to].bits == dtypes[x.dtype].bits, "%s and %s differ in width", x.dtype, to)
    return to == x.dtype and x or E.bitcast(x, x.dtype, to)
  end,
})
