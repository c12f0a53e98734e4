-- The pass for quantised groups. From each DequantizeLinear it follows the levels through the operators that
-- can work on integers, up to a QuantizeLinear. Each of their float results keeps a stand-in, which goes
-- unless something else reads it.
local Draft = require("source.rewriting.draft")
local dtypes = require("ir.dtypes")
local errors = require("base.errors")
local groups = require("source.quantised.draft")
local list = require("base.list")
local moves = require("source.quantised.moves")
local registry = require("ops.registry")
local rewriting = require("source.rewriting")
local rules = require("source.precision.rules")
local sums = require("source.quantised.sums")

local need = Draft.need

---@param draft GroupDraft
---@param node SourceNode
---@param levels string those that it reads or gives
---@return string? why no group can start or end with them
local function obstacle(draft, node, levels)
  local dtype = dtypes[draft:view(levels).dtype]
  return draft:call(node).block_size ~= 0 and "%q has a scale for each block"
    or dtype.kind ~= "int" and dtype.kind ~= "uint" and "%q has levels of " .. dtype.name
    or nil
end

---@param draft GroupDraft
---@param node SourceNode
local function dequantise(draft, node)
  local result = need(draft.scope[node.outputs[1]]) --[[@as Known]]
  draft.obstacles[result] = obstacle(draft, node, node.inputs[1])
  need(not draft.obstacles[result])
  local known = groups.levels_of(draft, node, node.inputs[1], draft:view(node.inputs[1]):is_constant())
  known.absorbed = groups.and_node({}, node)
  draft.dequantised[result], draft.removable[node] = known, result.dtype
end

---@param draft GroupDraft
---@param node SourceNode a QuantizeLinear
---@param name string a float tensor
---@return table<string, any>? the changes that have the node quantise it from its sums
local function from_sums(draft, node, name)
  local summed, scale = draft.summed[draft.scope[name]], node.inputs[2]
  -- Bounds change places under a negative scale, and under 0 a sum and its bias may be opposite infinities.
  local is_open = summed and not (summed.attributes.lowest or draft:view(scale):is_constant())
  if is_open or summed and groups.is_ordinary(draft, scale) then
    local output = { dtype = draft:view(node.outputs[1]).dtype, axis = draft:call(node).axis }
    return sums.rescaled(summed, output, scale, node.inputs[3])
  end
end

---@param draft GroupDraft
---@param node SourceNode a QuantizeLinear
---@param target Levelled its result
---@param name string a float tensor
---@param is_needed boolean? they are wanted even if that takes a plain QuantizeLinear
---@return string? the levels that it would give for that tensor, if they spare the moving of floats
local function early_levels(draft, node, target, name, is_needed)
  local result = draft.scope[name] --[[@as Known]]
  local known, maker = draft.dequantised[result], result.maker
  need(not draft.ruled[maker])
  if known and result.dtype == "float32" and groups.are_alike(draft, known, target) then
    return known.levels
  end
  local inputs
  if maker and draft:made_by(name, "Concat") then
    inputs = list.map(maker.inputs, function(part)
      return early_levels(draft, node, target, part, true)
    end)
  elseif maker and #maker.outputs == 1 and groups.picks(draft, maker) then
    local levels = early_levels(draft, node, target, maker.inputs[1])
    inputs = levels and list.with(maker.inputs, 1, levels)
  end
  if maker and inputs then
    draft.removable[maker] = result.dtype
    return draft:add(
      maker,
      { inputs = inputs, rule = groups.RULE, level_type = target.dtype },
      "/levels",
      node
    )[1]
  end
  local changes = from_sums(draft, node, name) or is_needed and { inputs = list.with(node.inputs, 1, name) }
  return changes and groups.levels_of(draft, node, draft:add(node, changes, "/early")[1]).levels or nil
end

---@param draft GroupDraft
---@param node SourceNode
local function quantise(draft, node)
  local x, result = node.inputs[1], draft:view(node.outputs[1])
  need(not result:is_constant() and not obstacle(draft, node, node.outputs[1]))
  need(draft:call(node).precision == 0)
  local changes = from_sums(draft, node, x)
  if not changes then
    local target = groups.levels_of(draft, node, node.outputs[1])
    need(groups.is_uniform(draft, target) and groups.is_ordinary(draft, target.scale))
    local levels = need(early_levels(draft, node, target, x))
    changes = groups.stand_in("Signed", { levels }, {})
    if draft:view(levels).dtype == result.dtype then
      changes.op, changes.domain = "Identity", ""
    end
  end
  draft:replace(node, changes)
end

---Has a node dequantise its large constants as it reads them.
---@param draft GroupDraft
---@param node SourceNode
local function keep_narrow(draft, node)
  need(not draft:view(node.outputs[1]):is_constant())
  local inputs = list.map(node.inputs, function(name)
    local known = groups.large_constant(draft, name)
    local changes = known
      and groups.stand_in("Real", { known.levels, known.scale, known.zero }, {}, { outputs = { name } })
    return changes and draft:add(assert(draft.scope[name].maker), changes, "/real", node)[1] or name
  end)
  need(not list.equal(inputs, node.inputs))
  groups.supersede(draft, node, { { inputs = inputs } })
end

---@param draft GroupDraft
---@param node SourceNode
local function match(draft, node)
  need(node.domain == "" and (sums.has_stand_in(node) or not draft.ruled[node]))
  local rule = node.op == "DequantizeLinear" and dequantise
    or node.op == "QuantizeLinear" and quantise
    or node.op == "Add" and sums.add_bias
    or (node.op == "Relu" or node.op == "Clip") and sums.add_bounds
    or sums.has_stand_in(node) and sums.start
    or moves
  local _, failure = errors.attempt(rule, draft, node)
  if failure and (registry.of(node).is_elementwise or node.op == "Concat") then
    keep_narrow(draft, node)
  end
end

---@param typed TypedGraph
---@return TypedGraph
return function(typed)
  local known = { dequantised = {}, summed = {}, obstacles = {}, float_groups = {} }
  known.ruled = typed.int8 and {} or rules.asking_for_floats(typed) -- that plan has heeded them
  local result = rewriting.apply(typed, {
    starts = { "DequantizeLinear" },
    reaches_inwards = true,
    prepare = function(draft)
      list.merge(draft, known)
    end,
    match = match,
  })
  result.float_groups = known.float_groups
  return result
end
