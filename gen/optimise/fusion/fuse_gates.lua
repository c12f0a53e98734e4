-- Lets a convolution do, as it stages its input, the work of the map that writes it: multiply by a gate for
-- each channel, and take the high or the low term. The gated map of a squeeze-excitation block and the terms
-- of an activation are then never stored. Values are rounded as those stores would have done.
local E = require("ir.expr")
local compose = require("optimise.compose")
local constants = require("ir.constants")
local contraction = require("ir.contraction")
local dtypes = require("ir.dtypes")
local graph = require("ir.graph")
local knobs = require("options.knobs")
local list = require("base.list")
local rewrite = require("optimise.rewrite")

---@class Node
---@field reads_low_term boolean? a gated conv takes what rounding to `gated_dtype` leaves of the product

-- The gate of an input that is only split into terms.
local OPEN = constants.from_values("open gate", "float32", {}, { 1 })

---@param map Node
---@return View[]? factors one or two, whose product the map rounds
---@return boolean is_low whether it stores the product's low term
local function factors_of(map)
  local value, dtype = map.expr, map.output.dtype
  while value.op == "narrow" and value.to == dtype do
    value = value.args[1]
  end
  local is_low = value.op == "sub" and dtype ~= "float32" and value.args[2] == E.cast(value.args[1], dtype)
  value = is_low and value.args[1] or value
  local factors = value.op == "mul" and value.args or { value }
  local is_plain = not list.find(factors, function(factor)
    return factor.op ~= "load"
  end)
  return is_plain and list.map(factors, function(factor)
    return factor.view
  end) or nil, is_low
end

---@param source View [N, spatial..., G, C]
---@return boolean
local function is_same_for_every_pixel(source)
  return source:permute(list.range(2, #source.shape - 2)):unbroadcast():count() == 1
end

---@param conv Node without a gate, or with the open one
---@param map Node which writes its input
---@return Node?
local function with_gate(conv, map)
  map = graph.in_memory_order(map)
  local dtype, factors, is_low = map.output.dtype, factors_of(map)
  local follow = dtypes[dtype].compute == "float32" and compose.through(conv.input, map.output)
  if not (factors and follow) or conv.gate and dtype ~= "float32" then
    return nil
  end
  ---@type View, View?
  local input, gate = follow(factors[1]), factors[2] and follow(factors[2])
  if not gate then
    -- Other copies are there for their layout, or halve what a layer reads.
    local is_term = dtype ~= "float32" and list.index_of(conv.rules or {}, "act_terms")
    gate = is_term and input.strides[#input.shape] == 1 and OPEN:broadcast(input.shape) or nil
  elseif not is_same_for_every_pixel(gate) then
    input, gate = gate, input
  end
  if not (gate and is_same_for_every_pixel(gate)) or input:unbroadcast():count() < input:count() then
    return nil
  end
  local gated = graph.changed(conv, {
    input = input,
    gate = gate,
    gated_dtype = conv.gated_dtype or dtype,
    reads_low_term = conv.reads_low_term or is_low,
  })
  return not contraction.of(gated).too_wide_to_stage and gated or nil
end

---@param conv Node
---@param uses Uses
---@return Node? the map that writes its input, if only this layer reads that, and only as an input
local function feeding_map(conv, uses)
  local subject = conv.input.tensor
  local map = uses:producer(subject, conv)
  if not map or map.kind ~= "map" then
    return nil
  end
  for reader in pairs(uses.readers[subject].nodes) do
    if reader.origin ~= conv.origin or reader.winograd then
      return nil
    end
  end
  local reads = list.filter(graph.reads(conv), function(source)
    return source.tensor == subject
  end)
  return #reads == 1 and map or nil
end

---@param program Program
return function(program)
  rewrite.apply(program, {
    name = "fuse_gate",
    exact = true,
    kinds = { "conv" },
    shares = true,
    rewrite = function(conv, uses)
      local is_free = not conv.gate or conv.gate.tensor == OPEN.tensor
      local map = is_free
        and knobs.of(program.settings, conv.origin).long_epilogue
        and feeding_map(conv, uses)
      if map then
        return with_gate(conv, map), map
      end
      return nil
    end,
  })
end
