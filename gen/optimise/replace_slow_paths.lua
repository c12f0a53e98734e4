-- Moves work of the core graph from the scalar tier to the vector tier: the rules widen_dtype, narrow_index
-- and vector_argmin. It runs before fusion, which keeps the tiers apart. A node changes only if that moves
-- it.
local E = require("ir.expr")
local Ranges = require("ir.expr.ranges")
local Translation = require("optimise.through_int32")
local dtypes = require("ir.dtypes")
local graph = require("ir.graph")
local list = require("base.list")
local rules = require("source.masks.rules")
local searches = require("ir.expr.searches")
local tier = require("ir.expr.tier")

local RULES = { "widen_dtype", "narrow_index", "vector_argmin" }

local PLAIN_SEARCH =
  { reason = "the rewrite vector_argmin is off", advice = "take vector_argmin out of --disable_rewrite" }

---@param node Node
---@return integer[] along which its kernel may lay the lanes; 0 where there is only one element
local function lane_axes(node)
  if node.kind == "reduce" then
    return { #node.output.shape, #node.shape }
  end
  return { node.kind == "scatter" and #node.output.shape or node.output:innermost_axis() or 0 }
end

---@param node Node
---@return integer how many of those axes are free of obstacles
local function vector_axes(node)
  if node.kind == "reduce" and tier.reduction_obstacle(node) then
    return 0
  end
  return #list.filter(lane_axes(node), function(axis)
    return not tier.obstacle(node.expr, axis)
  end)
end

---@param node Node a search
---@param translation Translation
---@return Expr terms in the same order, as int32 if they are integers that allow it
local function search_terms(node, translation)
  local dtype = node.expr.dtype
  if dtype == "int64" and translation:fits(node.expr) and translation:use("narrow_index") then
    return translation:low(node.expr)
  end
  local terms = translation:same(node.expr)
  if dtype == "uint32" then
    return E.bxor(E.cast(terms, "int32"), dtypes.int32.lowest)
  end
  return tier.is_short_integer(dtype) and E.cast(terms, "int32") or terms
end

---@param node Node a reduce that is no search
---@param translation Translation
---@return Node
local function reduced_in_int32(node, translation)
  local dtype, terms = node.expr.dtype, nil
  if dtype == "int64" then
    local fits = tier.fits_int32(table.unpack(translation.ranges:of_combination(node)))
    terms = fits and translation:use("narrow_index") and translation:low(node.expr)
  elseif dtypes[dtype].bytes < 4 then
    terms = translation:use("widen_dtype") and E.cast(translation:same(node.expr), "int32")
  end
  if not terms then
    return list.changed(node, { expr = translation:same(node.expr) })
  end
  local epilogue = E.replace(node.epilogue, E.result(dtype), E.cast(E.result("int32"), dtype))
  return list.changed(node, { expr = terms, epilogue = epilogue })
end

---@param node Node
---@param ranges Ranges
---@param allowed table<string, boolean>
---@return Node
local function replaced(node, ranges, allowed)
  local is_search = searches[node.combine] ~= nil
  if is_search and not allowed.vector_argmin then
    return list.changed(node, { obstacle = PLAIN_SEARCH })
  end
  local before = is_search and 0 or vector_axes(node)
  if before == #lane_axes(node) then
    return node
  end
  local translation = Translation.new(node.expr, lane_axes(node), ranges, allowed)
  local result
  if is_search then
    translation:use("vector_argmin")
    result = list.changed(node, { expr = search_terms(node, translation) })
  elseif node.kind == "reduce" then
    result = reduced_in_int32(node, translation)
  else
    result = list.changed(node, { expr = translation:value(node.expr) })
  end
  local used = list.filter(RULES, function(name)
    return translation.used[name]
  end)
  result.rules = list.unique(list.join(node.rules or {}, used))
  return vector_axes(result) > before and result or node
end

---@param node Node
---@return boolean whether a change to its expression alone could move it
local function can_move(node)
  local is_ordered = node.kind == "scan" or node.kind == "scatter"
  return not node.obstacle
    and (node.kind == "map" or node.kind == "reduce" or is_ordered and node.expr.dtype == "float32")
end

---@param entry Entry
return function(entry)
  local ranges, allowed = Ranges.new(entry.nodes), {}
  for _, name in ipairs(RULES) do
    allowed[name], entry.rules[name] = rules.is_on(entry.settings, name), rules.get(name)
  end
  entry.nodes = graph.rebuild_backwards(entry.nodes, function(node)
    return can_move(node) and replaced(node, ranges, allowed) or node
  end)
end
