-- Tree ensembles. Where ONNX leaves the meaning open, as for two classes, it is ONNX Runtime's.
local E = require("ir.expr")
local attributes = require("ops.forest.attributes")
local common = require("ops.common")
local dtypes = require("ir.dtypes")
local limits = require("base.limits")
local list = require("base.list")
local registry = require("ops.registry")
local scores = require("ops.scores")
local walk = require("ops.forest.tables")

local define = registry.family("Classical models", "ai.onnx.ml")
local optional, required = registry.optional, registry.required

local COMBINES = { AVERAGE = "add", SUM = "add", MIN = "min", MAX = "max" }

---@param forest Forest
---@return boolean whether each target has a tree with a weight for it in every leaf
local function always_votes(forest)
  local is_sure, sure_count, is_seen = {}, 0, {}
  for _, root in ipairs(forest.roots) do
    local waiting, leaves, counts, last_voters = { root }, 0, {}, {}
    while waiting[1] do
      local node = table.remove(waiting)
      if is_seen[node] then
        leaves = -math.huge -- a shared node is not followed again, so this tree proves nothing
      elseif forest.modes[node] == "LEAF" then
        local vote = forest.first_votes[node]
        leaves = leaves + 1
        while vote do
          local target = forest.targets[vote]
          counts[target] = (counts[target] or 0) + (last_voters[target] == node and 0 or 1)
          last_voters[target], vote = node, forest.next_votes[vote]
        end
      else
        list.extend(waiting, { forest.yes[node], forest.no[node] })
      end
      is_seen[node] = true
    end
    for target, count in pairs(counts) do
      if count == leaves and not is_sure[target] then
        is_sure[target], sure_count = true, sure_count + 1
      end
    end
    if sure_count == forest.target_count then
      return true
    end
  end
  return false
end

---Gives each target a twin, which gets 1 with each of its weights.
---@param forest Forest
---@return Forest
local function with_tallies(forest)
  local votes, targets = #forest.targets, forest.target_count
  local changed = { target_count = 2 * targets, targets = list.slice(forest.targets) }
  changed.weights, changed.next_votes = list.slice(forest.weights), {}
  for vote, target in ipairs(forest.targets) do
    changed.targets[votes + vote], changed.weights[votes + vote] = targets + target, 1.0
    changed.next_votes[vote], changed.next_votes[votes + vote] = votes + vote, forest.next_votes[vote]
  end
  return list.changed(forest, changed)
end

---@param b Builder
---@param forest Forest
---@param rows View
---@param combine "add"|"min"|"max"
---@param asks boolean whether it matters which targets got no weight
---@return View totals [rows, targets]
---@return View? has_total of that shape; nil if it is true throughout, or does not matter
local function totals_of(b, forest, rows, combine, asks)
  local count = forest.target_count
  common.demand(count <= limits.tree_nodes, "it has more than %d targets", limits.tree_nodes)
  if not asks or always_votes(forest) then
    return walk(b, forest, rows, combine)
  end
  local both = walk(b, with_tallies(forest), rows, combine)
  both.tensor.layout = ("[rows][%d totals, then as many tallies of the leaves that voted]"):format(count)
  local tallies = both:slice(2, count, count)
  return both:slice(2, 0, count), b:map(combine == "add" and E.lt(0, tallies) or E.eq(tallies, 1))
end

---@param b Builder
---@param value Operand
---@param has Operand? true unless given
---@return View the value, or 0 where no leaf gave one
local function or_zero(b, value, has)
  return b:map(has and E.where(has, value, 0) or value)
end

---@param b Builder
---@param x View
---@param ... SourceTensor? the thresholds and the weights, if they are tensors
---@return View rows in the type that the trees compute in. ONNX Runtime too compares integers as float32
local function rows_of(b, x, ...)
  local dtype = x.dtype
  for _, numbers in pairs({ ... }) do
    dtype = numbers.dtype == "float64" and "float64" or dtype
  end
  return b:cast(scores.rows(x), dtype == "float64" and dtype or "float32")
end

---@param b Builder
---@param forest Forest
---@param rows View
---@param aggregate string
---@param bases number[]
---@param transform string
---@param dtype string of the result
---@return View
local function regress(b, forest, rows, aggregate, bases, transform, dtype)
  local count, combine = forest.target_count, COMBINES[aggregate]
  common.demand(#bases == 0 or #bases == count, "it has %d base values for %d targets", #bases, count)
  local totals, has_total = totals_of(b, forest, rows, combine, combine ~= "add" or count > 1 and #bases > 0)
  local value = aggregate == "AVERAGE" and totals / #forest.roots or totals
  value = bases[1] and value + b:constant(rows.dtype, { count }, bases) or value
  local raw = b:cast(or_zero(b, value, has_total), dtypes[dtype].compute)
  return b:cast((count > 1 or transform == "PROBIT") and scores.transform(b, raw, transform) or raw, dtype)
end

---@param prefix "class"|"target"
---@param own table<string, any>
---@return table<string, any> the attributes of an ensemble whose nodes have numbers in each tree
local function numbered(prefix, own)
  for name in
    ("nodes_falsenodeids nodes_featureids nodes_nodeids nodes_treeids nodes_truenodeids"):gmatch("%S+")
  do
    own[name] = required("ints")
  end
  for _, name in ipairs({ "_ids", "_nodeids", "_treeids" }) do
    own[prefix .. name] = optional("ints", {})
  end
  -- The hit rates are only a hint for speed.
  for _, name in ipairs({ "base_values", "nodes_hitrates", "nodes_values", prefix .. "_weights" }) do
    own[name], own[name .. "_as_tensor"] = optional("floats"), optional("tensor")
  end
  own.nodes_modes, own.nodes_missing_value_tracks_true = required("strings"), optional("ints")
  own.post_transform = scores.TRANSFORM
  return own
end

define("TreeEnsembleRegressor", "classical", {
  inputs = "N",
  attributes = numbered("target", {
    aggregate_function = registry.choice("SUM", "AVERAGE", "MIN", "MAX"),
    n_targets = required("int"),
  }),
  lower = function(b, node, x)
    local rows = rows_of(b, x, node.nodes_values_as_tensor, node.target_weights_as_tensor)
    local forest = attributes.by_ids(node, "target", node.n_targets, rows.shape[2])
    local bases = attributes.numbers(node, "base_values")
    return regress(b, forest, rows, node.aggregate_function, bases, node.post_transform, "float32")
  end,
})

define("TreeEnsemble", "classical", {
  inputs = "F",
  attributes = {
    aggregate_function = registry.choice(1, 0, 2, 3),
    leaf_targetids = required("ints"),
    leaf_weights = required("tensor"),
    membership_values = optional("tensor"),
    n_targets = required("int"),
    nodes_falseleafs = required("ints"),
    nodes_falsenodeids = required("ints"),
    nodes_featureids = required("ints"),
    nodes_hitrates = optional("tensor"),
    nodes_missing_value_tracks_true = optional("ints"),
    nodes_modes = required("tensor"),
    nodes_splits = required("tensor"),
    nodes_trueleafs = required("ints"),
    nodes_truenodeids = required("ints"),
    post_transform = registry.choice(0, 1, 2, 3, 4),
    tree_roots = required("ints"),
  },
  lower = function(b, node, x)
    local rows = rows_of(b, x, node.nodes_splits, node.leaf_weights)
    local aggregate = ({ "AVERAGE", "SUM", "MIN", "MAX" })[node.aggregate_function + 1]
    local transform = scores.TRANSFORM.choices[node.post_transform + 1]
    return regress(b, attributes.by_places(node, rows.shape[2]), rows, aggregate, {}, transform, x.dtype)
  end,
})

---@param b Builder
---@param forest Forest of two classes
---@param rows View
---@param bases number[]
---@param transform string
---@return Expr is_second [rows, 1]
---@return View scores
local function choose_of_two(b, forest, rows, bases, transform)
  local is_voted, are_positive = {}, true
  for vote, target in ipairs(forest.targets) do
    is_voted[target], are_positive = true, are_positive and forest.weights[vote] >= 0
  end
  local are_chances = are_positive and is_voted[0] ~= is_voted[1]
  forest.target_count = is_voted[1] and 2 or 1
  local totals, has = totals_of(b, forest, rows, "add", is_voted[1] or #bases > 0)
  local sum, has_first = totals:slice(2, 0, 1), has and has:slice(2, 0, 1)
  local function finished(first, second, name)
    return scores.transform(
      b,
      b:concat({ b:cast(b:map(first), "float32"), b:cast(b:map(second), "float32") }, 2),
      name
    )
  end
  local first = or_zero(b, bases[1] and sum + bases[1] or sum, has_first)
  local function from_first()
    if #bases == 2 then
      return finished(first, b:fill(first.dtype, first.shape, 0), transform)
    end
    common.demand(transform ~= "PROBIT", "PROBIT needs a score for each class")
    local is_logistic = transform == "LOGISTIC"
    return finished(
      are_chances and not is_logistic and 1 - first or -first,
      first,
      is_logistic and transform or "NONE"
    )
  end
  local bar = are_chances and 0.5 or 0
  if not is_voted[1] then
    return E.lt(bar, first), from_first()
  end
  local second = #bases == 2 and b:map(sum + bases[2]) or totals:slice(2, 1, 1)
  local both = finished(#bases == 2 and or_zero(b, E.neg(second), has_first) or first, second, transform)
  local has_second = has and has:slice(2, 1, 1)
  return E.lt(bar, has_second and E.where(has_second, second, first) or second),
    has_second and transform ~= "PROBIT" and b:map(E.where(has_second, both, from_first())) or both
end

define("TreeEnsembleClassifier", "classical", {
  inputs = "N",
  attributes = numbered(
    "class",
    { classlabels_int64s = optional("ints"), classlabels_strings = optional("strings") }
  ),
  lower = function(b, node, x)
    local rows = rows_of(b, x, node.nodes_values_as_tensor, node.class_weights_as_tensor)
    local classes, bases = scores.classes(node, "classlabels_int64s"), attributes.numbers(node, "base_values")
    local forest, transform = attributes.by_ids(node, "class", #classes, rows.shape[2]), node.post_transform
    local fits = #bases == 0 or #bases == #classes or #bases == 1 and #classes == 2
    common.demand(fits, "it has %d base values for %d classes", #bases, #classes)
    if #classes == 1 then
      return b:fill("int64", { rows.shape[1] }, classes[1]),
        regress(b, forest, rows, "SUM", bases, transform, "float32")
    elseif #classes == 2 then
      local is_second, both = choose_of_two(b, forest, rows, bases, transform)
      return scores.label(b, classes, is_second):select(2, 0), both
    end
    local totals, has = totals_of(b, forest, rows, "add", #bases == 0)
    local raw = bases[1] and b:map(totals + b:constant(rows.dtype, { #bases }, bases)) or totals
    local best = scores.best(b, has and b:map(E.where(has, raw, -math.huge)) or raw)
    return scores.label(b, classes, best), scores.transform(b, b:cast(raw, "float32"), transform)
  end,
})
