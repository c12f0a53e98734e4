-- Finds the up-block that ends in a 3x3 convolution: a transposed convolution that doubles a map, then
-- perhaps the sum with a 1x1 convolution of a skip, a border of zeros, and a Concat with other maps.
local constants = require("ir.constants")
local list = require("base.list")
local registry = require("ops.registry")
local sliding = require("ops.sliding")

---A convolution with constant weights in one group.
---@class Layer
---@field node SourceNode
---@field x Known
---@field weights View
---@field bias View?
---@field pads integer[]

---@class UpBlockMatch
---@field conv Layer
---@field up Layer
---@field skip Layer?
---@field pads integer[] the zeros before the doubled map, along each axis
---@field first_channel integer of the doubled map among the convolution's
---@field others { x: Known, first_channel: integer }[] the rest of the Concat
---@field nodes SourceNode[] all of them

---@param scope Scopes
---@param name string?
---@return Known? unless it is omitted, or has a run-time extent
local function static(scope, name)
  local known = name and name ~= "" and scope[name]
  return known and not next(known.facts.dynamic or {}) and known or nil
end

---@param known Known?
---@param op string
---@return SourceNode?
local function made_by(known, op)
  local producer = known and known.facts.producer
  return producer and producer.node.op == op and producer.node.domain == "" and producer.node or nil
end

---@param scope Scopes
---@param node SourceNode
---@return Call
local function call_of(scope, node)
  local declared = {}
  for index, name in ipairs(node.inputs) do
    declared[index] = name ~= "" and scope[name].facts or nil
  end
  return registry.bind(registry.onnx.operators[node.op], node, declared)
end

---@param scope Scopes
---@param node SourceNode?
---@param kernel integer
---@param stride integer
---@return Layer?
local function layer_of(scope, node, kernel, stride)
  if not node then
    return nil
  end
  local x, weights, bias =
    static(scope, node.inputs[1]), static(scope, node.inputs[2]), scope[node.inputs[3] or ""]
  local is_plain = x
    and weights
    and x.view:count() > 0
    and not x.view:is_constant()
    and x.view.dtype ~= "float64"
    and list.equal(list.slice(weights.view.shape, 3), { kernel, kernel })
    and weights.view.tensor.role == "constant"
    and weights.view:count() > 0
    and (not bias or bias.view.tensor.role == "constant")
  if not (x and weights and is_plain) then
    return nil
  end
  local call = call_of(scope, node)
  local geometry, extents
  if node.op == "Conv" then
    geometry, extents = sliding.conv_geometry(call, x.view, weights.view)
  else
    geometry, extents = sliding.transposed_geometry(call, x.view, { kernel, kernel })
  end
  local is_unpadded = list.equal(geometry.pads, { 0, 0 })
    and list.equal(extents, { stride * x.view.shape[3], stride * x.view.shape[4] })
  local fits = call.group == 1
    and list.equal(geometry.strides, { stride, stride })
    and list.equal(geometry.dilations, { 1, 1 })
    and (kernel == 3 or is_unpadded)
  return fits
      and {
        node = node,
        x = x,
        weights = weights.view,
        bias = bias and bias.view or nil,
        pads = geometry.pads,
      }
    or nil
end

---@param scope Scopes
---@param node SourceNode a Pad
---@return integer[]? the zeros before each spatial axis, if that and more after is all that it adds
local function zeros_before(scope, node)
  local call, operands = call_of(scope, node), {}
  for index = 2, #node.inputs do
    local known = scope[node.inputs[index]]
    if known and not known.view:is_constant() then
      return nil
    end
    operands[index] = known and constants.values(known.view) or nil
  end
  local pads, value = call.pads or operands[2], call.value or (operands[3] or {})[1] or 0
  local fits = call.mode == "constant"
    and value == 0
    and not operands[4]
    and math.min(table.unpack(pads)) >= 0
    and list.equal(list.pick(pads, { 1, 2, 5, 6 }), { 0, 0, 0, 0 })
  return fits and { pads[3], pads[4] } or nil
end

---@param scope Scopes
---@param conv Layer
---@param known Known?
---@return UpBlockMatch? without its place in a Concat
local function doubled_map(scope, conv, known)
  local pad, pads = made_by(known, "Pad"), conv.pads
  local zeros = pad and zeros_before(scope, pad)
  if pad and zeros then
    known, pads = static(scope, pad.inputs[1]), { pads[1] + zeros[1], pads[2] + zeros[2] }
  end
  local add = made_by(known, "Add")
  for side = 1, add and 2 or 1 do
    local doubled = add and static(scope, add.inputs[side]) or known
    local added = add and static(scope, add.inputs[3 - side])
    local up = layer_of(scope, made_by(doubled, "ConvTranspose"), 2, 2)
    local skip = layer_of(scope, made_by(added, "Conv"), 1, 1)
    if
      doubled
      and up
      and (not add or added and skip and list.equal(added.view.shape, doubled.view.shape))
    then
      local nodes = list.join({ up.node }, { skip and skip.node }, { add }, { pad })
      return { conv = conv, up = up, skip = skip, pads = pads, first_channel = 0, others = {}, nodes = nodes }
    end
  end
  return nil
end

---@param scope Scopes
---@param node SourceNode a Conv that has been lowered, and so is valid
---@return UpBlockMatch?
return function(scope, node)
  local conv = layer_of(scope, node, 3, 1)
  if not conv then
    return nil
  end
  local concat = made_by(conv.x, "Concat")
  concat = concat and call_of(scope, concat).axis % 4 == 1 and concat or nil
  local match, others, first_channel = nil, {}, 0
  for _, name in ipairs(concat and concat.inputs or { node.inputs[1] }) do
    local part = scope[name] --[[@as Known]]
    local found = not match and doubled_map(scope, conv, part)
    if found then
      match, found.first_channel = found, first_channel
    elseif part.view.shape[2] > 0 then
      others[#others + 1] = { x = part, first_channel = first_channel }
    end
    first_channel = first_channel + part.view.shape[2]
  end
  if match then
    match.others, match.nodes = others, list.join(match.nodes, { concat }, { node })
  end
  return match
end
