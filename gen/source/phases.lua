-- Gives a spectrum's real bins the phase that they have in PyTorch. Its exporter writes atan2(y, x) as
-- atan(y / x), with a turn to +pi only if y > 0. So where y is exactly 0, as in the first and the last bin of
-- a real signal, a negative x gets -pi, and an x that cancels gets NaN. ONNX Runtime has rounding errors in
-- place of those zeros, unless the length is a power of two, and vocoders rely on them.
local Draft = require("source.rewriting.draft")
local E = require("ir.expr")
local common = require("ops.common")
local registry = require("ops.registry")
local rewriting = require("source.rewriting")

local need = Draft.need

-- Positive, with a square of 0 and a normal quotient by any sound's spectrum.
local ALMOST_ZERO = 0x1p-90

---@param draft Draft
---@param name string
---@return SourceNode the STFT whose elements the tensor has
local function transform_behind(draft, name)
  local maker = need(need(draft.scope[name]).maker) --[[@as SourceNode]]
  local class = registry.of(maker).class
  local only_moves = class == "rearrangement" or class == "movement" or class == "gather"
  return only_moves and transform_behind(draft, maker.inputs[1]) or need(draft:made_by(name, "STFT"))
end

---@param draft Draft
---@param node SourceNode
local function match(draft, node)
  need(node.op == "Atan" and not draft.settings.exact)
  local transform = transform_behind(draft, need(draft:made_by(node.inputs[1], "Div")).inputs[1])
  local call, given = draft:call(transform), draft:constant(transform, 4)
  local length = given and common.value(given, "frame_length") or draft:static(transform.inputs[3]):count()
  need(length & (length - 1) ~= 0)
  draft:replace(transform, {
    recipe = function(b, ...)
      local spectrum = registry.of(transform).lower(b, call, ...)
      return E.where(E.eq(spectrum, 0), b:constant(spectrum.dtype, { 2 }, { 0, ALMOST_ZERO }), spectrum)
    end,
    rule = "phases",
    rounds = true,
  })
end

---@param typed TypedGraph
---@return TypedGraph
return function(typed)
  return rewriting.apply(typed, { starts = { "STFT" }, match = match })
end
