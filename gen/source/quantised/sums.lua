-- Products and averages of dequantised values become exact sums, which then take on a bias and bounds.
local Draft = require("source.rewriting.draft")
local common = require("ops.common")
local dtypes = require("ir.dtypes")
local errors = require("base.errors")
local groups = require("source.quantised.draft")
local list = require("base.list")
local registry = require("ops.registry")

local sums = {}

local need = Draft.need

---@param node SourceNode
---@return boolean
function sums.has_stand_in(node)
  return node.domain == "" and registry.domains[registry.INTERNAL].operators[node.op .. "Sums"] ~= nil
end

---@param summed Summed
---@param output table<string, number|string> the attributes that describe the result
---@param scale string? of a result that is quantised, like the next
---@param zero string?
---@return table<string, any> changes
function sums.rescaled(summed, output, scale, zero)
  local inputs = list.join({ summed.sums, summed.scale, scale or "", zero or "" }, summed.bias or {})
  return groups.stand_in("Rescale", inputs, list.changed(summed.attributes, output), {
    absorbed = summed.absorbed,
  })
end

---@param draft GroupDraft
---@param node SourceNode
---@param summed Summed what its result is
local function settle(draft, node, summed)
  local result = draft.scope[node.outputs[1]] --[[@as Known]]
  groups.supersede(draft, node, { sums.rescaled(summed, { dtype = result.dtype }) })
  draft.summed[result] = list.changed(summed, { absorbed = groups.and_node(summed.absorbed, node) })
end

---@param draft GroupDraft
---@param summed Summed
---@param name string
---@return Summed
local function with_bias(draft, summed, name)
  local known = draft.dequantised[draft.scope[name]]
  return list.changed(summed, {
    bias = known and { known.levels, known.scale, known.zero } or { name },
    absorbed = list.join(summed.absorbed, known and known.absorbed or {}),
  })
end

---@param draft GroupDraft
---@param node SourceNode
---@param place integer
---@return Levelled
local function factor(draft, node, place)
  local name = node.inputs[place]
  local known = draft.dequantised[draft.scope[name]]
  if not known then
    errors.input(draft.obstacles[draft.scope[name]] or "%q is not quantised", name)
  elseif dtypes[known.dtype].bytes > 2 then
    errors.input("%q has levels of %s", name, known.dtype)
  end
  return known
end

---@param draft GroupDraft
---@param node SourceNode
local function add_up(draft, node)
  if draft.ruled[node] then
    errors.input("%s asks for that", draft.ruled[node].place)
  end
  local call, name, inputs, absorbed = draft:call(node), node.outputs[1], {}, list.slice(node.absorbed or {})
  local operator = registry.of(node)
  local factors = { factor(draft, node, 1), operator.has_products and factor(draft, node, 2) or nil }
  for _, each in ipairs(factors) do
    list.extend(inputs, { each.levels, each.scale, each.zero })
    list.extend(absorbed, each.absorbed)
  end
  list.extend(inputs, list.slice(node.inputs, 2, operator.has_products and 1 or nil))
  local more = { outputs = { name .. "/sums", name .. "/scale" }, absorbed = absorbed }
  more.level_type = factors[draft:view(factors[1].levels):is_constant() and 2 or 1].dtype
  local results = draft:add(node, groups.stand_in(node.op .. "Sums", inputs, nil, more), "")
  local summed = { sums = results[1], scale = results[2], attributes = {}, absorbed = {} }
  local beta = node.op == "Gemm" and call.beta or 1.0
  if (node.inputs[3] or "") ~= "" and beta ~= 0 then
    summed = with_bias(draft, summed, node.inputs[3])
    summed.attributes = { beta = beta, has_channels = operator.filters and 1 or 0 }
  end
  settle(draft, node, summed)
end

---@param draft GroupDraft
---@param node SourceNode that has a stand-in
function sums.start(draft, node)
  local is_quantised = list.find(list.slice(node.inputs, 1, 2), function(name)
    return draft.dequantised[draft.scope[name]] or draft.obstacles[draft.scope[name]]
  end)
  need(is_quantised and not draft:view(node.outputs[1]):is_constant())
  local _, failure = errors.attempt(add_up, draft, node)
  draft.float_groups[node.user or node] = failure and failure.message
end

---@param draft GroupDraft
---@param node SourceNode an Add
function sums.add_bias(draft, node)
  local place = draft.summed[draft.scope[node.inputs[1]]] and 1 or 2
  local summed = need(draft.summed[draft.scope[node.inputs[place]]])
  need(not summed.bias and not next(summed.attributes) and draft:constant(node, 3 - place))
  need(not groups.large_constant(draft, node.inputs[3 - place]))
  need(list.equal(draft:view(node.outputs[1]).shape, draft:view(node.inputs[place]).shape))
  settle(draft, node, with_bias(draft, summed, node.inputs[3 - place]))
end

---@param draft GroupDraft
---@param node SourceNode a Relu or a Clip
function sums.add_bounds(draft, node)
  local summed, bounds = need(draft.summed[draft.scope[node.inputs[1]]]), { lowest = 0.0 }
  need(not summed.attributes.lowest)
  if node.op == "Clip" then
    local call, lowest, highest = draft:call(node), draft:constant(node, 2), draft:constant(node, 3)
    bounds.lowest = call.min or lowest and common.value(lowest, "min") or -math.huge
    bounds.highest = call.max or highest and common.value(highest, "max") or math.huge
    need(bounds.lowest <= bounds.highest)
  end
  settle(draft, node, list.changed(summed, { attributes = list.changed(summed.attributes, bounds) }))
end

return sums
