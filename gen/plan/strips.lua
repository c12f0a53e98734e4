-- Makes a build's targets pack each layer's weights in one way, so that those are stored once. Each keeps the
-- register tile that it has alone wherever it can, and reads its panels from strips that suit them all.
local S = require("ir.size")
local Strips = require("kernels.products.strips")
local contraction = require("ir.contraction")
local conv = require("kernels.products.conv")
local integers = require("base.integers")
local list = require("base.list")

---@alias StripReader { node: Node, choices: Choices, target: Target }

---@param reader StripReader
---@return integer the columns of the panels that it would take
local function panel_width(reader)
  return conv.ranked(reader.node, contraction.of(reader.node, reader.choices), reader.target)[1].width
end

---@param readers StripReader[] of the same weights
local function share(readers)
  local of_panels = list.filter(readers, function(reader)
    return not (reader.node.kind == "conv" and conv.planar(reader.node, reader.choices, reader.target))
  end)
  if not of_panels[1] then
    return -- planar kernels pack alike
  end
  local width, lanes, columns = 0, 1, S.high(contraction.of(readers[1].node).columns)
  local widths = list.map(of_panels, panel_width)
  for place, reader in ipairs(of_panels) do
    width, lanes = integers.common_divisor(width, widths[place]), math.max(lanes, reader.target.lanes)
  end
  local shared = { width = width % lanes == 0 and width or lanes, count = 0 }
  for _, own in ipairs(widths) do
    local fits = Strips.are_even(own, shared.width, columns)
    shared.count =
      math.max(shared.count, integers.ceil_div(integers.round_up(columns, fits and own or 1), shared.width))
  end
  local is_by_tap = list.find(readers, function(reader)
    return not reader.node.winograd or reader.choices.packs_by_tap == true
  end)
  for _, reader in ipairs(readers) do
    reader.choices.strips = shared
    reader.choices.packs_by_tap = reader.node.winograd and not reader.node.zero and is_by_tap and true or nil
  end
end

---@param program Program
return function(program)
  if not program.schedules[2] then
    return
  end
  local readers_of = {}
  for _, node in ipairs(program.module:nodes()) do
    local problem = (node.kind == "conv" or node.kind == "matmul") and contraction.of(node)
    for _, schedule in ipairs(program.schedules) do
      local choices = schedule.choices[node]
      if problem and problem.is_packed and not choices.packs_at_run_time then
        list.append_at(
          readers_of,
          problem.weights:key(),
          { node = node, choices = choices, target = schedule.target }
        )
      end
      choices.tap_lanes = choices.packs_taps and program.schedule.target.lanes or nil
    end
  end
  for _, readers in pairs(readers_of) do
    share(readers)
  end
end
