-- Reads the trees of an ensemble from a node's attributes, in either of ONNX's forms, and checks them.
local S = require("ir.size")
local common = require("ops.common")
local constants = require("ir.constants")
local errors = require("base.errors")
local limits = require("base.limits")

local attributes = {}

---Each field but the first three is a list with an entry for each node, or for each vote of a leaf.
---@class Forest
---@field roots integer[]
---@field target_count integer
---@field place fun(node: integer): string in the model's terms
---@field modes string[] as ONNX spells them, with "LEAF"
---@field features integer[] from 0
---@field thresholds number[]
---@field members table<integer, number[]>
---@field takes_missing integer[] 1 where NaN passes the test
---@field yes integer[]
---@field no integer[]
---@field heights integer[] the most tests from there to a leaf
---@field first_votes table<integer, integer>
---@field next_votes table<integer, integer> of the same leaf
---@field targets integer[] from 0
---@field weights number[]

-- In the order of TreeEnsemble's codes.
local MODES =
  { "BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ", "BRANCH_MEMBER" }

---@param name string
---@param given SourceTensor?
---@return number[]
local function elements(name, given)
  local source = given and common.constant(name, given)
  local most = limits.tree_nodes
  common.demand(not source or source:count() <= most, "%s has more than %d elements", name, most)
  return source and constants.values(source) or {}
end

---@param node Call
---@param name string of an attribute that may also be NAME_as_tensor
---@return number[]
function attributes.numbers(node, name)
  local plain, wide = node[name] or {}, elements(name, node[name .. "_as_tensor"])
  common.demand(not (plain[1] and wide[1]), "it has both %s and %s_as_tensor", name, name)
  return wide[1] and wide or plain
end

---@param node Call
---@param first string the attribute that sets the length
---@return fun(name: string, values: any[]?): any[] gives an attribute that must be as long
local function alongside(node, first)
  local count = #node[first]
  common.demand(count <= limits.tree_nodes, "%s has more than %d elements", first, limits.tree_nodes)
  return function(name, values)
    values = values or node[name]
    common.demand(#values == count, "%s has %d elements, but %s has %d", name, #values, first, count)
    return values
  end
end

---@param forest Forest
---@param node integer
---@param format string
local function refuse(forest, node, format, ...)
  errors.input(forest.place(node) .. " " .. format .. "; correct the model", ...)
end

---Fills in the heights. It keeps its own stack, as a tree may be a chain of any length.
---@param forest Forest
local function measure(forest)
  local heights, on_path, path = forest.heights, {}, {}
  for start = 1, #forest.modes do
    path[1] = not heights[start] and start or nil
    while path[1] do
      local node = path[#path]
      local yes, no = forest.yes[node], forest.no[node]
      local is_leaf = forest.modes[node] == "LEAF"
      local child = not is_leaf and (not heights[yes] and yes or not heights[no] and no)
      on_path[node] = child and true or nil
      if not child then
        heights[node], path[#path] = is_leaf and 0 or 1 + math.max(heights[yes], heights[no]), nil
      elseif on_path[child] then
        refuse(forest, node, "leads back to %s, which makes a cycle", forest.place(child))
      else
        path[#path + 1] = child
      end
    end
  end
end

---@param forest Forest
---@param width Size of a row
---@return Forest
local function checked(forest, width)
  local last, most = -1, S.high(width)
  common.demand(forest.roots[1], "it has no trees")
  common.demand(forest.target_count > 0, "it has no targets or classes")
  for node, mode in ipairs(forest.modes) do
    local feature, vote = mode ~= "LEAF" and forest.features[node], forest.first_votes[node]
    if feature and (feature < 0 or feature >= most) then
      refuse(forest, node, "reads feature %d, but a row has %d features", feature, most)
    end
    last = math.max(last, feature or -1)
    while vote do
      local target = forest.targets[vote]
      if target < 0 or target >= forest.target_count then
        refuse(forest, node, "has a weight for target %d, but there are %d", target, forest.target_count)
      end
      vote = forest.next_votes[vote]
    end
  end
  common.check(S.less(last, width), "its trees read feature %d, which a row lacks", last)
  measure(forest)
  return forest
end

---@param node Call
---@param per_node fun(name: string, values: any[]?): any[]
---@param target_count integer
---@return Forest with what both forms spell alike
local function begin(node, per_node, target_count)
  local takes_missing = node.nodes_missing_value_tracks_true or {}
  local forest = { target_count = target_count, features = per_node("nodes_featureids") }
  forest.takes_missing = takes_missing[1] and per_node("nodes_missing_value_tracks_true") or {}
  forest.roots, forest.members, forest.yes, forest.no = {}, {}, {}, {}
  forest.heights, forest.first_votes, forest.next_votes = {}, {}, {}
  return forest
end

---The form of TreeEnsembleClassifier and TreeEnsembleRegressor, whose nodes have numbers in each tree.
---@param node Call
---@param prefix "class"|"target" of the leaves' attributes
---@param target_count integer
---@param width Size
---@return Forest
function attributes.by_ids(node, prefix, target_count, width)
  local per_node, per_vote = alongside(node, "nodes_nodeids"), alongside(node, prefix .. "_ids")
  local forest, trees = begin(node, per_node, target_count), {}
  local tree_ids, ids, is_mode = per_node("nodes_treeids"), node.nodes_nodeids, { LEAF = true }
  forest.modes = per_node("nodes_modes")
  forest.thresholds = per_node("nodes_values", attributes.numbers(node, "nodes_values"))
  forest.targets = node[prefix .. "_ids"]
  forest.weights = per_vote(prefix .. "_weights", attributes.numbers(node, prefix .. "_weights"))
  function forest.place(at)
    return ("node %d of tree %d"):format(ids[at], tree_ids[at])
  end
  for _, mode in ipairs(MODES) do
    is_mode[mode] = mode ~= "BRANCH_MEMBER"
  end
  for at, tree in ipairs(tree_ids) do
    if not trees[tree] then
      trees[tree], forest.roots[#forest.roots + 1] = {}, at
    elseif trees[tree][ids[at]] then
      refuse(forest, at, "is listed twice")
    end
    if not is_mode[forest.modes[at]] then
      refuse(forest, at, "has the unknown mode %q", forest.modes[at])
    end
    trees[tree][ids[at]] = at
  end
  for _, side in ipairs({ { forest.yes, "nodes_truenodeids" }, { forest.no, "nodes_falsenodeids" } }) do
    for at, child in ipairs(per_node(side[2])) do
      side[1][at] = forest.modes[at] == "LEAF" and at
        or trees[tree_ids[at]][child]
        or refuse(forest, at, "has the child %d, which that tree lacks", child)
    end
  end
  local voting_trees, voters = per_vote(prefix .. "_treeids"), per_vote(prefix .. "_nodeids")
  for vote = #voters, 1, -1 do
    local tree, id = voting_trees[vote], voters[vote]
    local at = trees[tree] and trees[tree][id]
    common.demand(at, "it has a weight for node %d of tree %d, which does not exist", id, tree)
    forest.next_votes[vote], forest.first_votes[at] = forest.first_votes[at], vote
  end
  return checked(forest, width)
end

---The form of TreeEnsemble, which has one list of tests and one of leaves. Here the leaves follow the tests.
---@param node Call
---@param width Size
---@return Forest
function attributes.by_places(node, width)
  local per_node, per_leaf = alongside(node, "nodes_featureids"), alongside(node, "leaf_targetids")
  local forest, tests, leaves =
    begin(node, per_node, node.n_targets), #node.nodes_featureids, node.leaf_targetids
  local members, member = elements("membership_values", node.membership_values), 1
  forest.modes = per_node("nodes_modes", elements("nodes_modes", node.nodes_modes))
  forest.thresholds = per_node("nodes_splits", elements("nodes_splits", node.nodes_splits))
  forest.targets, forest.weights =
    leaves, per_leaf("leaf_weights", elements("leaf_weights", node.leaf_weights))
  function forest.place(at)
    return at > tests and ("leaf %d"):format(at - tests - 1) or ("node %d"):format(at - 1)
  end
  for at, code in ipairs(forest.modes) do
    forest.modes[at] = MODES[code + 1] or refuse(forest, at, "has the unknown mode %s", tostring(code))
    if forest.modes[at] == "BRANCH_MEMBER" then
      local set = {}
      if not members[member] then
        refuse(forest, at, "has no set in membership_values")
      end
      while members[member] and members[member] == members[member] do
        set[#set + 1], member = members[member], member + 1
      end
      forest.members[at], member = set, member + 1
    end
  end
  for _, side in ipairs({ { forest.yes, "nodes_true" }, { forest.no, "nodes_false" } }) do
    local are_leaves = per_node(side[2] .. "leafs")
    for at, child in ipairs(per_node(side[2] .. "nodeids")) do
      local is_leaf = are_leaves[at] ~= 0
      if child < 0 or child >= (is_leaf and #leaves or tests) then
        refuse(forest, at, "has the child %s %d, which does not exist", is_leaf and "leaf" or "node", child)
      end
      side[1][at] = child + 1 + (is_leaf and tests or 0)
    end
  end
  for leaf = 1, #leaves do
    forest.modes[tests + leaf], forest.first_votes[tests + leaf] = "LEAF", leaf
  end
  alongside(node, "tree_roots")
  for tree, root in ipairs(node.tree_roots) do
    common.demand(
      root >= 0 and root < tests,
      "tree %d starts at node %d, which does not exist",
      tree - 1,
      root
    )
    forest.roots[tree] = root + 1
  end
  return checked(forest, width)
end

return attributes
