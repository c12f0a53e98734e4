-- Folds a scale for each output channel, which is what a batch normalisation becomes, into the weights before
-- it. The shifts around the scale become one bias. This changes rounding, and is left out where more
-- than that would change.
local Builder = require("ir.builder")
local E = require("ir.expr")
local knobs = require("options.knobs")
local list = require("base.list")
local rewrite = require("optimise.rewrite")
local scaling = require("ir.builder.scaling")

-- Beyond these, a step may overflow or underflow, or round on purpose, as (x + 2^23) - 2^23 does.
local LARGEST_SCALE, LARGEST_SHIFT = 0x1p24, 0x1p10

---@param expr Expr
---@param channel_axes integer how many of the last axes count channels
---@return View? those axes of a constant that changes along no other
local function per_channel(expr, channel_axes)
  if expr.op ~= "load" or expr.view.tensor.role ~= "constant" or not expr.view:is_constant() then
    return nil
  end
  local rank = #expr.view.shape
  local channels = expr.view:permute(list.range(rank - channel_axes + 1, rank))
  return channels:unbroadcast():count() == expr.view:unbroadcast():count() and channels or nil
end

---The additions and multiplications by such constants that the result goes through before anything else.
---@param node Node
---@return { expr: Expr, constant: View }[]
local function affine_chain(node)
  local users = {}
  for _, expr in ipairs(E.walk(node.epilogue)) do
    for _, arg in ipairs(expr.args) do
      users[arg] = users[arg] == nil and expr
    end
  end
  local chain, current = {}, E.result("float32")
  while users[current] and (users[current].op == "add" or users[current].op == "mul") do
    local user = users[current]
    local constant =
      per_channel(user.args[user.args[1] == current and 2 or 1], node.kind == "conv" and 2 or 1)
    if not constant then
      break
    end
    chain[#chain + 1], current = { expr = user, constant = constant }, user
  end
  return chain
end

---@param node Node
---@param _ Uses
---@param entry Entry
---@return Node?
local function fold(node, _, entry)
  -- The sum of two halves is float32, but must stay what two bfloat16 values can hold.
  local is_fixed = list.find(node.sources, function(source)
    return entry.plans[source].is_pinned or entry.plans[source].halves
  end)
  if is_fixed or not knobs.of(entry.settings, node.origin).fold_batchnorm then
    return nil
  end
  if not (node.weights and node.weights:is_constant() and node.weights.dtype == "float32") then
    return nil
  elseif node.strassen_pairs then
    return nil -- its columns must stay balanced
  end
  local chain, b = affine_chain(node), Builder.new()
  local scale, shift
  local is_moderate = E.const("bool", 1)
  for _, link in ipairs(chain) do
    if link.expr.op == "mul" then
      scale, shift = scale and scale * link.constant or E.load(link.constant), shift and shift * link.constant
    else
      shift = shift and shift + link.constant or E.load(link.constant)
    end
    local size = E.abs(scale or 1.0)
    is_moderate = E.band(is_moderate, E.band(E.le(1 / LARGEST_SCALE, size), E.le(size, LARGEST_SCALE)))
    is_moderate = E.band(is_moderate, E.le(E.abs(shift or 0.0), LARGEST_SHIFT))
  end
  if not scale then
    return nil
  end
  b.source = node.sources[1]
  local factors = b:map(scale)
  -- A sum of zeros is +0 whatever its weights are, but a negative scale after it gives -0.
  local keeps_zeros = E.bor(E.lt(0, scale), E.bnot(E.eq(shift or 0.0, 0.0)))
  if not (b:always(E.band(is_moderate, keeps_zeros)) and scaling.is_harmless(node.weights, factors)) then
    return nil
  end
  local weights = b:map(node.weights * (node.kind == "conv" and factors:insert_axis(2) or factors))
  weights.tensor.name = node.weights.tensor.name
  local folded = E.result("float32")
  folded = shift and folded + Builder.spread(b:map(shift), node.output.shape) or folded
  local epilogue = E.replace(node.epilogue, chain[#chain].expr, folded)
  return list.changed(node, { weights = weights, epilogue = epilogue })
end

return rewrite.pass({ name = "fold_batchnorm", exact = false, kinds = { "conv", "window", "matmul" } }, fold)
