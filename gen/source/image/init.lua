-- Image deployments: puts the nodes that a description's `image` section asks for around a source graph.
local S = require("ir.size")
local constants = require("ir.constants")
local dtypes = require("ir.dtypes")
local ending = require("source.image.ending")
local errors = require("base.errors")
local list = require("base.list")
local names = require("read.names")
local registry = require("ops.registry")
local source_graph = require("ir.source")
local states = require("read.states")
local wording = require("base.wording")
require("ops.families")
require("source.image.operators")

local image = {}

local OPSET, ONNX_FLOAT, ONNX_UINT8 = 17, 1, 2
local WIDEST_FRAME_BYTES = 1 << 60
local ATTRIBUTE_TYPES = { number = "int", string = "string", table = "ints" }

---@class Wrapper
---@field graph SourceGraph
---@field node_names NamePool
---@field tensor_names NamePool
local Wrapper = {}
Wrapper.__index = Wrapper

---@param graph SourceGraph whose names the new ones must avoid
function Wrapper:reserve_names(graph)
  local nodes, graphs = source_graph.flatten(graph.nodes, {}, { graph })
  for _, node in ipairs(nodes) do
    self.node_names:reserve(node.name)
  end
  for name in pairs(source_graph.tensor_names(nodes, graphs)) do
    self.tensor_names:reserve(name)
  end
end

---@param wanted string
---@return string a name that no other tensor has
function Wrapper:tensor(wanted)
  return self.tensor_names:invent({ wanted, "image/" .. wanted })
end

---@param name string
---@param op string
---@param inputs string[]
---@param attributes table<string, integer|string|integer[]>?
---@param outputs string[]? by default one, named as the node is
---@return string its first output
function Wrapper:add(name, op, inputs, attributes, outputs)
  local typed = {}
  for key, value in pairs(attributes or {}) do
    typed[key] = { type = ATTRIBUTE_TYPES[type(value)], value = value }
  end
  outputs = outputs or { self:tensor(name) }
  table.insert(self.graph.nodes, {
    name = self.node_names:invent({ "image/" .. name }),
    op = op,
    domain = registry.onnx.operators[op] and "" or registry.INTERNAL,
    opset = OPSET,
    inputs = inputs,
    outputs = outputs,
    attributes = typed,
  })
  return outputs[1]
end

---@param section ImageSection
---@param input SourceValue
---@return string layout
---@return boolean whether the input can take an image in it
local function input_layout(section, input)
  local shape, dtype = input.shape or {}, rawget(dtypes, input.dtype)
  local layout = section.layout or (shape[2] ~= 3 and shape[4] == 3 and "nhwc" or "nchw")
  local fits = #shape == 4 and shape[1] == 1 and shape[layout == "nchw" and 2 or 4] == 3
  return layout, fits and list.product(shape) ~= 0 and dtype ~= nil and dtype.kind == "float"
end

---@param section ImageSection
---@param graph SourceGraph
---@return SourceValue the network's input that takes the image
---@return string layout
local function image_input(section, graph)
  local inputs = states.visible(graph.inputs)
  local fitting = list.filter(inputs, function(input)
    return select(2, input_layout(section, input))
  end)
  if #inputs ~= 1 and #fitting ~= 1 then
    local unclear = "'image' needs a network with one input that is an image, not %d; %s"
    errors.input(
      unclear,
      #fitting,
      fitting[1] and "freeze the others with --const_input" or "check 'layout' and --input_shape"
    )
  end
  local input = fitting[1] or inputs[1]
  local layout = input_layout(section, input)
  local has_one_shape = list.all(graph.gears or {}, function(gear)
    return list.equal(gear.shapes[input.name] or {}, input.shape or {})
  end)
  if not fitting[1] then
    errors.input(
      "input %q is %s %s, but 'image' needs floats of shape %s; check 'layout' and --input_shape",
      input.name,
      input.dtype,
      wording.shape(input.shape or {}),
      layout == "nchw" and "[1, 3, height, width]" or "[1, height, width, 3]"
    )
  elseif not (has_one_shape and S.are_fixed(input.shape)) then
    local varying = "an image deployment resizes every frame to one size, but input %q has several; "
      .. "fix its shape, and give each size a configuration"
    errors.input(varying, input.name)
  end
  return input, layout
end

---@param section ImageSection
---@param input SourceValue the network's
---@param layout string
function Wrapper:prepare(section, input, layout)
  local height, width = table.unpack(input.shape, layout == "nchw" and 3 or 2)
  ---@cast height integer
  ---@cast width integer
  if section.short_side and section.short_side < math.max(height, width) then
    local small = "'short_side' is %d, too small to crop the network's %dx%d from; raise it to %d or more"
    errors.input(small, section.short_side, width, height, math.max(height, width))
  end
  local pixels = self:tensor("pixels")
  local shape = { S.symbol("height", 1, section.max_height), S.symbol("width", 1, section.max_width), 3 }
  local stride = S.symbol("stride", 3, WIDEST_FRAME_BYTES // section.max_height)
  self.graph.inputs = { { name = pixels, dtype = "uint8", shape = shape, row_stride = stride } }
  local resized = self:add("resize", "ImageResize", { pixels }, { height = height, width = width })
  local attributes = { layout = layout, dtype = input.dtype }
  self:add("normalise", "ImageNormalise", { resized }, attributes, { input.name })
end

---@param section ImageSection
---@param scores string
---@param layout string the input's
---@return string[] outputs
function Wrapper:map_classes(section, scores, layout)
  local wanted = assert(section.class_map)
  local is_last = (wanted.layout or layout) == "nhwc"
  local shape = self:add("shape", "Shape", { scores })
  local best = self:add("argmax", "ArgMax", { scores }, { axis = is_last and -1 or 1, keepdims = 0 })
  local bytes = self:add("cast", "Cast", { best }, { to = ONNX_UINT8 })
  local map = self:add("class_map", "ImageClassMap", { bytes, shape }, { axis = is_last and 4 or 2 })
  local function enlarged(name, mask)
    return self:add(name, "ImageEnlarge", { map, self.graph.inputs[1].name }, { mask = mask })
  end
  local outputs = { map, wanted.frame_size and enlarged("frame_class_map") or nil }
  outputs[#outputs + 1] = wanted.mask and enlarged("mask", wanted.mask)
  return outputs
end

---@param top_k TopKSection
---@param scores string
---@return string[] outputs
function Wrapper:rank_classes(top_k, scores)
  local kind = ending.kinds(self.graph)[scores]
  local adds_softmax = top_k.softmax ~= false
    and kind ~= "probabilities"
    and (kind ~= "scaled" or top_k.softmax == true)
  scores = self:add("flatten", "ImageScores", { scores }, { adds_softmax = adds_softmax and 1 or 0 })
  scores = self:add("cast", "Cast", { scores }, { to = ONNX_FLOAT })
  local count, best, classes = self:tensor("count"), self:tensor("scores"), self:tensor("classes")
  local data = constants.from_values(count, "int64", { 1 }, { top_k.count }).tensor.data
  self.graph.constants[count] = { dtype = "int64", shape = { 1 }, data = data }
  -- The logits give the order, because the probabilities of unlikely classes all round to 0.
  local ranked = adds_softmax and self:tensor("best_logits") or best
  self:add("top_k", "TopK", { scores, count }, {}, { ranked, classes })
  if adds_softmax then
    self:add("pick", "Gather", { self:add("softmax", "Softmax", { scores }), classes }, {}, { best })
  end
  return { classes, best }
end

---@param graph SourceGraph whose inputs have shapes
---@param settings Settings
---@return SourceGraph the same one, unless the model takes images
function image.wrap(graph, settings)
  local section = settings.image
  if not section then
    return graph
  end
  local wrapped = { nodes = {}, outputs = graph.outputs, constants = list.merge({}, graph.constants) }
  local wrapper =
    setmetatable({ graph = wrapped, node_names = names.pool(), tensor_names = names.pool() }, Wrapper)
  wrapper:reserve_names(graph)
  local input, layout = image_input(section, graph)
  local scored = states.visible(graph.outputs)
  wrapper:prepare(section, input, layout)
  list.extend(wrapped.inputs, list.without(graph.inputs, { input }))
  wrapped.gears, wrapped.gear_parameters, wrapped.spanning_gear =
    graph.gears, graph.gear_parameters, graph.spanning_gear
  list.extend(wrapped.nodes, graph.nodes)
  if section.class_map or section.top_k then
    if #scored ~= 1 then
      local several = "'%s' needs a network with one output, not %d; export it with the scores alone"
      errors.input(several, section.top_k and "top_k" or "class_map", #scored)
    end
    local scores = scored[1].name
    local outputs = section.top_k and wrapper:rank_classes(section.top_k, scores)
      or wrapper:map_classes(section, scores, layout)
    wrapped.outputs = list.map(outputs, function(name)
      return { name = name }
    end)
    list.extend(wrapped.outputs, list.without(graph.outputs, scored))
  end
  return wrapped
end

return image
