-- Sizes for seeded samples: those of --at, or else some from across the ranges that suit the model.

local S = require("ir.size")
local errors = require("base.errors")
local gears = require("read.gears")
local lengths = require("tools.verify.lengths")
local list = require("base.list")
local sizes = require("tools.verify.sizes")
local wording = require("base.wording")

local FARTHEST = 2048

---@param entry Entry
---@param symbols Atom[]
---@return Size[] the tests that every run must pass, and that those symbols decide
local function tests_of(entry, symbols)
  return list.unique(list.collect(list.filter_by(entry.nodes, "kind", "check"), function(node)
    return node.holds and not list.without(S.symbols({ node.holds }), symbols)[1] and node.holds or nil
  end))
end

---@param values table<Atom, integer>
---@param moved Atom[] which change together
---@param share number of their ranges, from which the search starts
---@param tests Size[]
---@return table<Atom, integer>?
local function nearest(values, moved, share, tests)
  local tried = list.changed(values, {})
  tests = list.filter(tests, function(test)
    return list.common(S.symbols({ test }), moved)[1]
  end)
  for step = 1, 2 * FARTHEST do
    for _, symbol in ipairs(moved) do
      local start = symbol.low + math.floor(share * (symbol.high - symbol.low) + 0.5)
      local shift = step // 2 * (step % 2 * 2 - 1) -- 0, -1, 1, -2 and so on
      tried[symbol] = S.clamp(start + shift, symbol.low, symbol.high) --[[@as integer]]
    end
    if list.all(tests, function(test)
      return S.substitute(test, tried) ~= 0
    end) then
      return tried
    end
  end
  return nil
end

---@param given {name: string, size: integer}[] one use of --at
---@param graph SourceGraph
---@return table<Atom, integer>
local function pinned_values(given, graph)
  local values, symbols = {}, sizes.symbols(graph)
  for _, each in ipairs(given) do
    local symbol = list.named(symbols, each.name) or list.named(symbols, wording.unspelled(each.name))
    if symbol and (each.size < symbol.low or each.size > symbol.high) then
      local outside = "--at: %q has the range %d..%d, which lacks %d; choose a size in it"
      errors.input(outside, each.name, symbol.low, symbol.high, each.size)
    elseif symbol then
      values[symbol] = each.size
    elseif not (graph.sizing and graph.sizing.known[each.name] == each.size) then -- as in a variant of `ab`
      local remedy = symbols[1] and "name one of " .. wording.names(list.names(symbols))
      errors.input("--at: %q has no range; %s", each.name, remedy or "give it one with --dim")
    end
  end
  return values
end

---@param graph SourceGraph
---@param settings Settings
---@param count integer for each gear and each use of --at
---@param share_of fun(turn: integer, place: integer): number from 0 to 1, for a symbol
---@return RunSizes[]
return function(graph, settings, count, share_of)
  local symbols, chosen = sizes.symbols(graph), {}
  local pins = list.map(settings.at[1] and settings.at or { {} }, function(given)
    return pinned_values(given, graph)
  end)
  local module = symbols[1] and lengths.reference_module(graph, settings)
  for turn = 1, count do
    for gear in ipairs(gears.of(graph)) do
      local tests = module and tests_of(module.entries[gear], symbols) or {}
      for _, given in ipairs(pins) do
        local held = not module and {} or lengths.after(module, chosen[#chosen])
        if not held then
          errors.notice("the state is full after %s, so there are no more", wording.count(#chosen, "sample"))
          return chosen
        end
        local clash = list.find(symbols, function(symbol)
          return given[symbol] and held[symbol] and given[symbol] ~= held[symbol]
        end)
        if clash then
          errors.input("--at: the samples are one stream, whose state decides %q; leave that out", clash.name)
        end
        local pinned = list.changed(given, held)
        local free = list.filter(symbols, function(symbol)
          return not pinned[symbol]
        end)
        -- First together, since the model may need some of them equal.
        local values = nearest(pinned, free, share_of(turn, 1), tests) or nearest(pinned, free, 1, {})
        for place, symbol in ipairs(free[2] and free or {}) do
          values = nearest(assert(values), { symbol }, share_of(turn, place), tests) or values
        end
        chosen[#chosen + 1] = { gear = gear, values = values }
      end
    end
  end
  return chosen
end
