-- Moves out of a layer's store, into a map of its own, what the two epilogue knobs do not allow there.
-- This follows every pass that decides a rounding, and the map takes over the epilogue as it stands, so no
-- bit changes.
local E = require("ir.expr")
local knobs = require("options.knobs")
local list = require("base.list")
local rewrite = require("optimise.rewrite")
local tensor = require("ir.tensor")
local view = require("ir.view")

---@param layer Node
---@return Expr
local function result_of(layer)
  return E.result(layer.zero and "int32" or "float32")
end

---@param source View an operand of the layer's epilogue
---@param layer Node
---@param uses Uses
---@return boolean whether it is a whole map from elsewhere, and neither a bias nor one of the layer's terms
local function is_residual(source, layer, uses)
  if source:is_constant() or source:is_broadcast() then
    return false
  end
  local writers = uses.writers[source:root()]
  for writer in pairs(writers and writers.nodes or {}) do
    if (writer.up_block or writer.origin) == (layer.up_block or layer.origin) then
      return false
    end
  end
  return true
end

---@param layer Node
---@param uses Uses
---@return Expr the most of its epilogue that reads no residual, and is all that the rest needs of the result
local function before_residual(layer, uses)
  local is_late, result = {}, result_of(layer)
  local kept = result
  for _, expr in ipairs(E.walk(layer.epilogue)) do
    is_late[expr] = expr.view and is_residual(expr.view, layer, uses)
      or list.find(expr.args, function(arg)
        return is_late[arg]
      end) ~= nil
  end
  if not is_late[layer.epilogue] then
    return layer.epilogue
  end
  for _, expr in ipairs(E.walk(layer.epilogue)) do
    local is_cut = not is_late[expr]
      and (expr.dtype == "float32" or layer.zero and expr.dtype ~= "bool")
      and not list.index_of(E.walk(E.replace(layer.epilogue, expr, E.const(expr.dtype, 0))), result)
    kept = is_cut and expr or kept
  end
  return kept
end

---@param layer Node
---@param keeps_activation boolean
---@param plans table<SourceNode, NodePlan>
---@return SourceNode[] those of its sources whose work the map takes
local function moved_sources(layer, keeps_activation, plans)
  local moved, is_inside = {}, {}
  for _, source in ipairs(layer.sources) do
    local facts = assert(plans[source].facts)
    local follows, is_moved = source.position > layer.origin.position, #moved > 0 or not keeps_activation
    for _, value in pairs(facts.inputs) do
      is_moved = is_moved or not (value.is_constant or is_inside[value.producer])
    end
    moved[#moved + 1], is_inside[facts] = follows and is_moved and source or nil, true
  end
  return moved
end

---@param layer Node
---@param uses Uses
---@param entry Entry
---@return Edit?
local function split(layer, uses, entry)
  local values, output = knobs.of(entry.settings, layer.origin), layer.output
  if layer.up_block and knobs.of(entry.settings, layer.up_block).subpixel_in_cache == "off" then
    values = { epilogue = false }
  end
  if values.epilogue and values.long_epilogue then
    return nil
  end
  local result = result_of(layer)
  local kept = values.epilogue and before_residual(layer, uses) or result
  if kept == layer.epilogue and (values.epilogue or output.dtype == result.dtype) then
    return nil
  end
  local owner = uses.owner[uses.block[layer]]
  local role = owner and owner.parallel and "private" or "temporary"
  local between =
    view.dense(tensor.new(role, layer.origin.name, E.stored_dtype(kept), output:count()), output.shape)
  local moved = moved_sources(layer, values.epilogue, entry.plans)
  local first = list.changed(layer, {
    epilogue = kept,
    output = between,
    sources = list.without(layer.sources, moved),
    rules = list.without(layer.rules or {}, { kept == result and "fuse_epilogue" or nil }),
  })
  local second = {
    kind = "map",
    expr = E.replace(layer.epilogue, kept, E.load(between)),
    output = output,
    origin = moved[1] or layer.origin,
    sources = #moved > 0 and moved or { layer.origin },
  }
  return { [layer] = { first, second } }
end

return rewrite.pass({ name = "split_epilogue", exact = true, kinds = { "conv", "matmul", "window" } }, split)
