-- Runs neighbouring convolutions and pools of a large map band by band, so that the maps between them stay
-- in the cache and take no room in the arena. No bit changes. The bands are planned for a fixed map, so a
-- batch that a run chooses goes through them image by image.
local S = require("ir.size")
local Uses = require("optimise.uses")
local band = require("optimise.fusion.band")
local declared = require("options.declarations.knobs")
local dtypes = require("ir.dtypes")
local errors = require("base.errors")
local graph = require("ir.graph")
local knobs = require("options.knobs")
local list = require("base.list")
local quantised = require("ir.expr.quantised")
local searches = require("ir.expr.searches")
local targets = require("targets")
local tensor = require("ir.tensor")

---@type Rule
local RULE = { name = "band_layers", exact = true }

-- A window is some lines high, and must fit in a worker's scratch.
local MOST_LAYERS, MOST_LINE_BYTES = 8, 768 << 10
-- The blocks of a sub-pixel layer are large, so it takes a larger map to give the threads enough of them.
local SUBPIXEL_MARGIN = 2
-- On a smaller map, bands would leave threads idle.
local FEWEST_CLASS_PIXELS = 1024
local TAIL_LAYERS = 3
-- Planning visits each line, and no map with more of them fits a microcontroller.
local MOST_SMALL_LINES = 1 << 12

---@param node Node
---@return boolean whether each image takes the same work, which is fixed
local function has_fixed_maps(node)
  local is_ranged = S.is_symbolic(node.output.shape[1])
  return S.are_fixed(list.join(list.slice(node.shape or {}, 2), node.geometry and node.geometry.pads or {}))
    and not list.find(graph.views(node), function(source)
      return source.is_symbolic
          and (source == node.weights or source == node.zero or source:slice(1, 0, 1).is_symbolic)
        or is_ranged and source.tensor == tensor.index and source.strides[1] ~= 0
    end)
end

---@param node Node
---@return boolean whether it looks up each byte of a map [N, H, W, C] in a table
local function is_lookup(node)
  local bytes = node.kind == "map" and select(2, quantised.looked_up(node.expr)) or nil
  return bytes ~= nil
    and #bytes.shape == 4
    and bytes.strides[4] == 1
    and node.output.strides[4] == 1
    and node.output:slice(4, 0, 1):try_reshape({ list.product(bytes.shape, 1, 3) }) ~= nil
end

---@param node Node
---@return Node with the axes of a layer, if it is such a lookup with those of the model
local function with_channels_last(node)
  local turned = node.kind == "map"
    and #node.output.shape == 4
    and quantised.looked_up(node.expr)
    and graph.map_views(node, function(source)
      return source:move_axis(2, 4)
    end)
  return turned and is_lookup(turned) and turned or node
end

---@param node Node?
---@return boolean whether its kernel goes through its output line by line
local function is_layer(node)
  local slides = node and node.geometry and #node.geometry.kernel == 2
  return node ~= nil
    and (slides and (node.kind == "window" or node.output.shape[4] == 1) or is_lookup(node))
    and not node.obstacle
    and has_fixed_maps(node)
end

---@param node Node
---@return boolean whether it chooses a class for each pixel of a map
local function decides_classes(node)
  return node.kind == "reduce"
    and searches[node.combine] ~= nil
    and #node.output.shape == 3
    and #node.shape == 4
    and has_fixed_maps(node)
end

---@param source View [N, H, ...]
---@return boolean whether each line lies after the one before it
local function goes_line_by_line(source)
  local lowest, highest = source:select(1, 0):select(1, 0):reach()
  local images, height, line = source.shape[1], source.shape[2], source.strides[2]
  return source.tensor.role == "temporary"
    and (S.are_fixed({ images, source.tensor.size }) or images * source.strides[1] == source.tensor.size)
    and line > highest - lowest
    and line * dtypes[source.dtype].bytes <= MOST_LINE_BYTES
    and (images == 1 or source.strides[1] > (height - 1) * line + highest - lowest)
end

---@param node Node
---@param subject Tensor
---@return boolean whether it reaches the tensor, if at all, only through lines near its own
local function streams(node, subject)
  return not graph.gathers_from(node, subject)
    and not (node.weights and node.weights:root() == subject)
    and not (node.zero and node.zero:root() == subject)
    and list.all(graph.views(node), function(source)
      return source:root() ~= subject or goes_line_by_line(source)
    end)
end

---@param node Node
---@return Size[] of a loop around it: its images, if a run chooses how many
local function space_of(node)
  return list.filter({ node.output.shape[1] }, S.is_symbolic)
end

---@class Chaining
---@field entry Entry
---@field uses Uses
---@field is_tail boolean the chain ends in the model's last convolution

---@param chaining Chaining
---@param writers Node[]
---@param reader Node the first
---@return boolean
local function is_wanted(chaining, writers, reader)
  local writer = writers[1]
  local values = knobs.of(chaining.entry.settings, reader.origin)
  local pixels = writer.output.shape[2] * writer.output.shape[3]
  local settings, bytes = chaining.entry.settings, tensor.bytes(writer.output.tensor)
  local target = targets.all_of(settings.target)[1]
  local images = S.is_symbolic(writer.output.shape[1]) and 1 or writer.output.shape[1]
  local has_few_lines = images * writer.output.shape[2] <= MOST_SMALL_LINES
  local usual_limit = target.pixel_tiles and writer.zero and has_few_lines and target.l2_bytes or math.huge
  if bytes > (settings.whole_map_bytes or usual_limit) and not decides_classes(reader) then
    return true
  elseif decides_classes(reader) then
    return writer.kind == "conv"
      and pixels >= FEWEST_CLASS_PIXELS
      and knobs.of(chaining.entry.settings, writer.origin).class_epilogue
  elseif chaining.is_tail and values.banded_tail then
    return true
  elseif writer.up_block and writer.up_block == reader.up_block then
    values = knobs.of(chaining.entry.settings, writer.up_block)
    return values.subpixel_in_cache == "all" and pixels > SUBPIXEL_MARGIN * values.whole_map_pixels
  end
  -- A window or a table does little work for each element, so its speed is that of the memory.
  return pixels > values.whole_map_pixels and (writer.kind ~= "conv" or reader.kind ~= "conv")
end

---The layers just before a chain that fill a map which only the chain reads.
---@param chaining Chaining
---@param done Node[]
---@param chain Node[]
---@return Node[]?
local function writers_before(chaining, done, chain)
  local uses, last = chaining.uses, done[#done]
  if not is_layer(last) or last.output.tensor.role ~= "temporary" then
    return nil
  end
  local subject = last.output.tensor
  local count = uses.writers[subject].count
  if count > #done or #chain + count > MOST_LAYERS then
    return nil
  end
  local writers = list.slice(done, #done - count + 1)
  local readers, sink = uses:readers_among(subject, chain), chain[#chain].output:root()
  local fits = readers
    and list.all(writers, function(node)
      return is_layer(node)
        and node.output.tensor == subject
        and not graph.reads_of(node, sink)[1]
        and list.equal(space_of(node), space_of(chain[1]))
    end)
    and list.all(list.join(writers, readers), function(node)
      return streams(node, subject)
    end)
  return readers and fits and is_wanted(chaining, writers, readers[1]) and writers or nil
end

---@param chain Node[]
---@return Node
local function loop_of(chain)
  local private, moving, space = {}, {}, { shape = space_of(chain[1]) }
  local images = space.shape[1]
  for _, node in ipairs(list.slice(chain, 1, #chain - 1)) do
    local owner = node.output.tensor
    private[owner] = private[owner]
      or tensor.replacing(owner, "private", owner.dtype, owner.size // (images or 1))
  end
  local body = list.map(chain, function(node)
    local part = graph.map_views(node, function(source, field)
      local owner, is_cut = private[source.tensor], images and field ~= "weights" and field ~= "zero"
      if is_cut and not owner and source.strides[1] ~= 0 then
        local key = source.tensor.id .. " " .. source.strides[1]
        moving[key] = moving[key] or tensor.moving(source.tensor, space, { source.strides[1] })
        owner = moving[key]
      end
      return (is_cut and source:slice(1, 0, 1) or source):over(owner or source.tensor)
    end)
    part.shape = node.shape and list.with(node.shape, 1, part.output.shape[1])
    return part
  end)
  local loop = band.parallel_loop(body, space, chain[1].origin, RULE.name)
  loop.by_lines = true
  return loop
end

---@param chaining Chaining
---@param nodes Node[]
---@return Node[]
local function chained(chaining, nodes)
  local pending, reversed = list.slice(nodes), {}
  while #pending > 0 do
    local chain = { table.remove(pending) }
    local writers = (is_layer(chain[1]) or decides_classes(chain[1]))
      and writers_before(chaining, pending, chain)
    while writers do
      for _ = 1, #writers do
        table.insert(chain, 1, table.remove(pending))
      end
      chaining.is_tail = chaining.is_tail and #list.filter(chain, is_layer) < TAIL_LAYERS
      writers = writers_before(chaining, pending, chain)
    end
    chaining.is_tail = chaining.is_tail and chain[1].kind ~= "conv" and #chain == 1
    for _, field in ipairs(chain[1].parallel and {} or graph.kinds[chain[1].kind].blocks) do
      chain[1][field] = chained(chaining, chain[1][field])
    end
    reversed[#reversed + 1] = #chain > 1 and loop_of(chain) or chain[1]
  end
  return list.reversed(reversed)
end

---@param entry Entry
local function notice_idle_knobs(entry)
  for _, node in ipairs(graph.flatten(entry.nodes)) do
    local is_ranged = node.geometry and node.origin and not has_fixed_maps(node)
    for _, name in ipairs(is_ranged and { "banded_tail", "whole_map_pixels" } or {}) do
      if knobs.of(entry.settings, node.origin)[name] ~= list.named(declared, name).default then
        errors.notice(
          "%s leaves out the layers whose maps have a range; for bands, build gears instead",
          name
        )
      end
    end
  end
end

---@param entry Entry
return function(entry)
  notice_idle_knobs(entry)
  entry.rules[RULE.name] = RULE
  entry.nodes = graph.rebuild_backwards(entry.nodes, with_channels_last)
  entry.nodes = chained({ entry = entry, uses = Uses.of(entry), is_tail = true }, entry.nodes)
end
