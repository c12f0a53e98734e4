-- The steps around a network that ONNX has no operator for. No model can name one.
local E = require("ir.expr")
local S = require("ir.size")
local common = require("ops.common")
local errors = require("base.errors")
local knobs = require("options.knobs")
local list = require("base.list")
local registry = require("ops.registry")
local section = require("options.image_section")
local tensor = require("ir.tensor")
local view = require("ir.view")

local define, required = registry.family("Images", registry.INTERNAL), registry.required

-- From the frame to uint8 [1, height, width, 3], in the network's channel order.
define("ImageResize", "mixing", {
  inputs = "I",
  attributes = { height = required("int"), width = required("int") },
  lower = function(b, node, pixels)
    local image, height, width = assert(b.settings.image), node.height, node.width
    local chosen = knobs.of(b.settings, b.source)
    local function add(form, input, output)
      local resizing = {
        form = form,
        height = height,
        width = width,
        short_side = image.short_side,
        is_bgr = image.channel_order == "bgr",
        threads = chosen.resize_threads,
      }
      b:append({
        kind = "resize",
        resizing = resizing,
        input = input,
        frame_height = pixels.shape[1],
        frame_width = pixels.shape[2],
        output = output,
      })
      return output
    end
    local resized = b:allocate("uint8", { 1, height, width, 3 })
    if chosen.image_resize == "plain" then
      return add("plain", pixels, resized)
    elseif chosen.resize_threads > 0 then
      return add("fused", pixels, resized)
    end
    local lines = b:allocate("int16", { height, 2, width, 3 })
    lines.tensor.name = lines.tensor.name .. " lines"
    return add("vertical", add("horizontal", pixels, lines), resized)
  end,
})

-- From those pixels to the network's input.
define("ImageNormalise", "mixing", {
  inputs = "I",
  sets_types = true,
  attributes = { layout = required("string"), dtype = required("string") },
  lower = function(b, node, pixels)
    local image = assert(b.settings.image)
    local mean, std = b:constant("float32", { 3 }, image.mean), b:constant("float32", { 3 }, image.std)
    local values = b:map(E.cast((E.cast(pixels, "float32") / image.divisor - mean) / std, node.dtype))
    return node.layout == "nchw" and values:move_axis(4, 2) or values
  end,
})

-- From the classes [1, height, width] and the shape of their scores to the class map.
-- `axis`, of the classes among the scores, counts from 1.
define("ImageClassMap", "mixing", {
  inputs = "II",
  attributes = { axis = required("int") },
  lower = function(b, node, classes, scores_shape)
    local class_map, axis = assert(b.settings.image.class_map), node.axis
    local shape = b:sizes_in(scores_shape)
    S.fixed(list.product(shape), "the size of a class map's scores")
    common.check(
      #shape == 4 and shape[1] == 1 and shape[axis] > 1 and shape[axis] <= section.MOST_CLASSES,
      "the network's output is %s, but 'class_map' needs %s with 2 to %d classes; check its 'layout'",
      shape,
      axis == 2 and "[1, classes, height, width]" or "[1, height, width, classes]",
      section.MOST_CLASSES
    )
    local count, colours = shape[axis], class_map.colours
    for _, class in ipairs(class_map.mask or {}) do
      if class >= count then
        errors.input("'mask' has class %d; choose among the network's 0 to %d", class, count - 1)
      end
    end
    local wrong = "'colours' has %d items, but the network has %d classes; give one for each"
    if colours and #colours ~= count then
      errors.input(wrong, #colours, count)
    end
    return classes:select(1, 0)
  end,
})

-- From the class map and the frame to an output of the frame's size.
-- With a `mask`, those classes give 1 and the others 0.
define("ImageEnlarge", "mixing", {
  inputs = "II",
  attributes = { mask = registry.optional("ints") },
  lower = function(b, node, classes, pixels)
    local shape, mask = list.slice(pixels.shape, 1, 2), node.mask
    local output = view.dense(tensor.new("output", b:name(), "uint8", list.product(shape)), shape)
    local flags = mask
      and list.map(list.range(0, section.MOST_CLASSES - 1), function(class)
        return list.index_of(mask, class) and 1 or 0
      end)
    b:append({
      kind = "enlarge",
      input = classes,
      lookup = flags and b:constant("uint8", { #flags }, flags),
      output = output,
    })
    return output
  end,
})

-- From a classifier's output to a vector.
define("ImageScores", "mixing", {
  inputs = "F",
  attributes = { adds_softmax = required("int") },
  lower = function(b, node, scores)
    local top_k = assert(b.settings.image.top_k)
    local count, labels = S.fixed(scores:count(), "the number of classes"), top_k.labels
    common.check(
      list.index_of(scores.shape, count) ~= nil,
      "the network's output is %s, but 'top_k' needs one score for each class; use 'class_map' for a map",
      scores.shape
    )
    common.check(
      top_k.count <= count,
      "'count' is %d; lower it to the network's %d classes",
      top_k.count,
      count
    )
    common.check(
      count > 1 or node.adds_softmax == 0,
      'there is one score, whose Softmax is always 1; write "softmax": false, or end in a Sigmoid'
    )
    local wrong = "there are %d labels, but the network has %d classes; give one for each"
    common.check(not labels or #labels == count, wrong, #(labels or {}), count)
    return b:reshape(scores, { count })
  end,
})
