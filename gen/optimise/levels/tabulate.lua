-- Replaces maps that together turn one byte into another by a table of 256 entries, which the evaluator makes
-- from those maps. No bit changes.
local Builder = require("ir.builder")
local E = require("ir.expr")
local S = require("ir.size")
local compose = require("optimise.fusion.compose")
local constants = require("ir.constants")
local list = require("base.list")
local quantised = require("ir.expr.quantised")
local rewrite = require("optimise.rewrite")
local tensor = require("ir.tensor")

local MOST_MAPS, ENTRIES = 32, 256
-- So little work is quicker in a layer's epilogue than a table is in a pass of its own.
local MOST_EPILOGUE_COST = 24

---@param expr Expr
---@return Expr? the one load in it, if that is of bytes and nothing else varies
local function only_byte(expr)
  local load = #E.views(expr) == 1 and not E.sizes(expr)[1] and list.find_by(E.walk(expr), "op", "load")
  return load and quantised.is_byte(load.view.dtype) and load or nil
end

---Takes in the maps before one, as far back as it is a function of a single byte.
---@param map Node
---@param uses Uses
---@param limits FusionLimits
---@return Node? whole
---@return Node[] absorbed the latest first
local function of_one_byte(map, uses, limits)
  local whole, taken = map, {}
  local best, count = only_byte(map.expr) and map, 0
  while #taken < MOST_MAPS do
    local producers = list.collect(E.views(whole.expr), function(read)
      local producer = uses:producer(read.tensor, map)
      return producer and producer.kind == "map" and producer or nil
    end)
    local latest = #E.views(whole.expr) - #producers <= 1 and uses:latest_first(producers)[1]
    local joined = latest and compose.as_prologue(latest, whole, E.cast)
    if not (latest and joined) or compose.loads(joined, latest.output.tensor)[1] then
      break
    end
    whole, taken[#taken + 1] = rewrite.inherit(joined, { latest, whole }), latest
    local is_allowed = #whole.sources <= limits.settings.max_fusion_size
    if is_allowed and only_byte(whole.expr) and (not best or compose.keeps_rows(whole)) then
      best, count = whole, #taken
    end
  end
  return best, list.slice(taken, 1, count)
end

---@type Rewrite
local function tabulated(map, uses, entry)
  local is_wanted = entry.fusion.fuses
    and map.output.dtype == "uint8"
    and not map.obstacle
    and quantised.parts(map.expr)
  if not is_wanted then
    return nil
  end
  local whole, absorbed = of_one_byte(map, uses, entry.fusion)
  if not whole then
    return nil
  end
  local byte, b, numbers = assert(only_byte(whole.expr)), Builder.new(), list.range(0, ENTRIES - 1)
  local every_byte = E.cast(b:constant("uint8", { ENTRIES }, numbers), byte.dtype)
  local entries = b:map(E.replace(whole.expr, byte, every_byte))
  if byte.dtype == "uint8" and list.equal(constants.values(entries), numbers) then
    return list.changed(whole, { expr = byte }), table.unpack(absorbed)
  end
  local writer = uses:private_producer(byte.view.tensor, absorbed[#absorbed] or map)
  local is_free = writer and writer.epilogue and E.cost(whole.expr) <= MOST_EPILOGUE_COST
  if is_free or S.high(map.output:count()) < ENTRIES then
    return nil
  end
  entries.tensor.name = map.output.tensor.name
  local expr = quantised.lookup(tensor.for_purpose(entries, quantised.TABLE), byte)
  return list.changed(whole, { expr = expr }), table.unpack(absorbed)
end

return rewrite.pass({ name = "tabulate", exact = true, kinds = { "map" }, shares = true }, tabulated)
