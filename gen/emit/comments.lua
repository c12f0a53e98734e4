-- What the C tells an auditor of each kernel, call, buffer and weight, in the model's own names and shapes.
local E = require("ir.expr")
local Listing = require("emit.listing")
local S = require("ir.size")
local applied_rules = require("emit.applied_rules")
local c = require("kernels.text.c")
local graph = require("ir.graph")
local interface = require("emit.interface")
local list = require("base.list")
local precision = require("source.precision.plan")
local quantised = require("ir.expr.quantised")
local symbols = require("emit.symbols")
local tensor = require("ir.tensor")
local view = require("ir.view")

local comments = {}

local SPATIAL_AXES = { { "positions" }, { "rows", "columns" }, { "planes", "rows", "columns" } }
local WINDOWS = { fma = "depthwise convolution", max = "max pooling", add = "sum pooling" }
local LONGEST_FORMULA = 48
local FAULTS = {
  SHAPE_MISMATCH = "the sizes do not suit it",
  EXTENT_EXCEEDED = "a size is above its --max_extent",
  INDEX_OUT_OF_RANGE = "it would read outside an axis",
}

---@param shape Size[]
---@return string
local function shown(shape)
  return interface.shape(shape, c.comment_text)
end

---@param size Size
---@return string
local function shown_size(size)
  return shown({ size }):sub(2, -2)
end

---@param text string
---@return string[] its parts up to each comma or semicolon outside brackets
local function phrases_of(text)
  local masked, phrases, from = text:gsub("%b[]", function(inner)
    return ("_"):rep(#inner)
  end), {}, 1
  for after in (masked .. ", "):gmatch("[,;]() ") do
    phrases[#phrases + 1], from = text:sub(from, after - 1), after + 1
  end
  return phrases
end

---@param text string
---@param indent string?
---@return string a comment
local function sentence(text, indent)
  return Listing.filled((indent or "") .. "/* ", phrases_of(text .. " */"), (indent or "") .. " * ")
end

---@param node Node
---@param source View that it reads or writes
---@return string[]? names of the last axes, if the node is a layer; the others count images or matrices
local function axis_names(node, source)
  if node.kind == "matmul" then
    local rows = source == node.weights and "of the depth" or "rows"
    return { rows, source == node.input and "of the depth" or "columns" }
  elseif node.kind == "conv" and source == node.weights then
    return { "groups", "of the depth", "filters" }
  elseif node.geometry then
    local rank = #node.geometry.kernel
    local spatial = list.map(SPATIAL_AXES[rank] or list.repeated("positions", rank), function(name)
      return source == node.weights and "kernel " .. name or name
    end)
    return list.join(spatial, { node.kind == "conv" and "groups" or nil }, { "channels" })
  end
end

---@param source View
---@param names string[]?
---@return string the order of its elements in memory, such as "[25 rows][5 columns][64 channels]"
local function order_of(source, names)
  if not names then
    return source:is_contiguous() and shown(source.shape) .. " row-major"
      or ("%s with strides %s"):format(shown(source.shape), shown(source.strides))
  end
  local axes, dense = {}, 1 ---@type string[], Size
  for _, axis in ipairs(list.reversed(source:memory_order())) do
    local extent, stride = source.shape[axis], source.strides[axis]
    if stride ~= 0 then
      local name = names[axis - #source.shape + #names] or "of the batch"
      table.insert(
        axes,
        1,
        ("[%s %s%s]"):format(
          shown_size(extent),
          name,
          stride == dense and "" or ", stride " .. shown_size(stride)
        )
      )
      dense = stride * extent
    end
  end
  return axes[1] and table.concat(axes) or "one element"
end

---@param node Node
---@param operand KernelOperand of its kernel
---@return string? order
---@return boolean is_whole whether that names the axes of the whole tensor
local function operand_order(node, operand)
  local source = operand.is_written and node.output
    or list.find(graph.reads(node), function(read)
      return read.tensor == operand.tensor and read.offset == operand.offset
    end)
  if operand.layout or not source then
    return operand.layout, operand.layout ~= nil
  end
  if not operand.is_written and graph.gathers_from(node, tensor.root(operand.tensor)) then
    local strides = source:unbroadcast():count() ~= 1 and " plus strides " .. shown(source.strides) or ""
    return ("%s, read at computed places%s"):format(shown({ operand.tensor.size }), strides), false
  elseif operand.is_written and operand.tensor.layout then
    return operand.tensor.layout, true
  end
  local names = axis_names(node, source)
  return order_of(source, names), names ~= nil and source:unbroadcast():count() == operand.tensor.size
end

---@param node Node a conv or a window
---@param source View its input or output
---@return string the shape as the model has it: images, channels, then space
local function layer_shape(node, source)
  local last = #node.geometry.kernel + 1
  local channels = list.product(source.shape, last + 1)
  return shown(list.join({ source.shape[1], channels }, list.slice(source.shape, 2, last)))
end

---@param node Node a conv or a window
---@return string how far its windows reach beyond the input
local function padding_of(node)
  local starts = node.geometry.pads
  local ends = list.map(starts, function(pad, axis)
    local reach = graph.window_reach(node.geometry, axis, node.output.shape[axis + 1])
    return S.most(0, reach - pad - node.input.shape[axis + 1])
  end)
  return #list.without(list.join(starts, ends), { 0 }) == 0 and "no padding"
    or ("reads padding of %s at the start and %s at the end"):format(shown(starts), shown(ends))
end

---@param expr Expr?
---@param form string
---@return string its kinds of operation in that form, or nothing if it has none
local function operations_of(expr, form)
  local names = list.unique(list.field(expr and E.walk(expr) or {}, "op"))
  names = list.without(names, { "const", "load", "result" })
  return names[1] and form:format(table.concat(names, ", ")) or ""
end

---@param node Node
---@return string
local function work_of(node)
  local geometry, kind = node.geometry, node.kind .. (node.combine and " (" .. node.combine .. ")" or "")
  if node.kind == "loop" then
    local turns = #node.space.shape > 0 and list.product(node.space.shape)
    local count = turns == 1 and "1 band" or turns and shown_size(turns) .. " bands" or "bands"
    return ("%s, each through %d kernels"):format(count, #node.body)
  elseif node.kind == "attention" then
    return ("attention of queries %s over keys %s into %s%s%s"):format(
      shown(node.input.shape),
      shown(node.keys:unbroadcast().shape),
      shown(node.output.shape),
      operations_of(node.score, "; each score by %s"),
      operations_of(node.epilogue, "; then %s")
    )
  elseif geometry then
    local groups = node.kind == "conv" and node.input.shape[#node.input.shape - 1] or 1
    local dilations = math.max(table.unpack(geometry.dilations)) > 1 and table.concat(geometry.dilations, "x")
    return ("%s of %s into %s%s; window %s, strides %s%s, %s"):format(
      node.kind == "conv" and "convolution" or WINDOWS[node.combine] or kind,
      layer_shape(node, node.input),
      layer_shape(node, node.output),
      groups > 1 and (" in %d groups"):format(groups) or "",
      table.concat(geometry.kernel, "x"),
      table.concat(geometry.strides, "x"),
      dilations and ", dilations " .. dilations or "",
      padding_of(node)
    )
  end
  local from = node.input and node.input.shape or node.shape
  local by = node.weights and " by " .. shown((node.weights.tensor.floats or node.weights).shape) or ""
  return ("%s%s%s into %s%s%s"):format(
    kind,
    from and " of " .. shown(from) or "",
    by,
    shown(node.output.shape),
    operations_of(node.expr, node.combine and "; each term by %s" or "; each element by %s"),
    operations_of(node.epilogue, "; then %s")
  )
end

---@param node Node
---@return string[] what its literals are, where they are not the model's own
local function numbers_of(node)
  local function literal(value)
    return c.literal("float32", E.const("float32", value).value)
  end
  return list.unique(list.collect(graph.steps(node), function(expr)
    local high, low = quantised.reciprocal(expr)
    if high and high + low ~= 0 then
      return ("%s and %s add up to 1 / %s"):format(literal(high), literal(low), literal(1 / (high + low)))
    elseif expr.op == "add" and expr.dtype == "float32" and expr.args[2].value == quantised.ROUNDER then
      return literal(quantised.ROUNDER)
        .. " is 1.5 * 2^23, so adding it rounds to a whole number, half to even"
    end
  end))
end

---@param node Node
---@param plans table<SourceNode, NodePlan>? to say each change of dtype and its reason
---@return string
local function sources_of(node, plans)
  local last_said
  local names = list.map(node.sources, function(source)
    local plan = plans and plans[source]
    local reason = plan and (plan.reason == precision.UNCHANGED and "the model's type" or plan.reason)
    local said = plan and (" in %s: %s"):format(plan.dtype, c.comment_text(reason or ""))
    local news = said ~= last_said and said or ""
    last_said = said
    return ("%s (%s%s)"):format(c.comment_text(source.name), c.comment_text(source.op), news)
  end)
  return names[1] and table.concat(names, ", ") or "the copy to " .. c.comment_text(symbols.label(node))
end

---@param node Node
---@param indent string
---@return string
function comments.call(node, indent)
  return sentence(sources_of(node), indent)
end

---@param node Node a check of sizes
---@param indent string
---@return string
function comments.check(node, indent)
  local fault = node.fault and c.comment_text(node.fault) or FAULTS[node.status]
  return sentence(
    ("Needed by %s; otherwise, %s"):format(node.sources[1] and sources_of(node) or "the model", fault),
    indent
  )
end

---@param size Size
---@return string such as "1 to 96"
function comments.range(size)
  local low, high = S.low(size), S.high(size)
  return high == math.huge and (low == -math.huge and "any value" or low .. " or more")
    or (low == -math.huge and "up" or low) .. " to " .. high
end

---@param each KernelFunction
---@param plans table<SourceNode, NodePlan>
---@param schedule Schedule
---@return string
function comments.kernel(each, plans, schedule)
  local kernel, node, lines = each.kernel, each.users[1], { "/*", " * " .. each.name }
  local function add(heading, texts)
    for place, text in ipairs(texts) do
      local start = (" *   %-10s"):format(place == 1 and heading .. ":" or "")
      lines[#lines + 1] = Listing.filled(start, phrases_of(text), " *" .. (" "):rep(#start))
    end
  end
  local function user_of(user)
    local rules = applied_rules(schedule, user)
    return sources_of(user, plans) .. (rules[1] and "; rules: " .. table.concat(rules, ", ") or "")
  end
  local function operand_of(operand)
    local order = operand_order(node, operand)
    local text = ("p.%s: %s%s"):format(operand.name, operand.tensor.dtype, order and " " .. order or "")
    return table.concat({ text, operand.note }, ", ")
  end
  local function region_of(region)
    local place = ("%s: %d bytes at %d"):format(region.name, region.bytes, region.offset)
    return table.concat({ place, region.contents }, ", ")
  end
  local function size_of(field)
    local formula = interface.formula(field.size, c.comment_text)
    local is_told = formula and #formula <= LONGEST_FORMULA and not S.atom(field.size).name
    return ("p.%s: %s%s"):format(field.name, is_told and formula .. ", " or "", comments.range(field.size))
  end
  add("For", list.unique(list.map(each.users, user_of)))
  add("Work", { work_of(node) })
  add(
    "Method",
    list.join({ kernel.method }, { kernel.obstacle and "Scalar tier: " .. kernel.obstacle.reason })
  )
  local handed_on = kernel.parts
    and "p." .. table.concat(list.names(kernel.operands), ", p.") .. "; see the kernels that it calls"
  add("Operands", handed_on and { handed_on } or list.map(kernel.operands, operand_of))
  add("Numbers", numbers_of(node))
  add("Sizes", list.map(kernel.sizes, size_of))
  add("Scratch", list.map(kernel.regions, region_of))
  return table.concat(lines, "\n") .. "\n */\n"
end

---@param value { name: string, shape: Size[] }
---@return string
local function named(value)
  return ('"%s" %s'):format(c.comment_text(value.name), shown(value.shape))
end

---@param subject Tensor that is not one of the model's values
---@param node Node the first to use it
---@param kernel Kernel?
---@return string
local function origin_of(subject, node, kernel)
  local is_operand, constants = {}, {}
  for _, operand in ipairs(kernel and kernel.operands or {}) do
    is_operand[operand.tensor.value or operand] = true
  end
  for _, source in ipairs(subject.role == "constant" and node.sources or {}) do
    for _, value in ipairs(source.constants or {}) do
      constants[#constants + 1] = not is_operand[value] and named(value) or nil
    end
  end
  local made = subject.purpose and ("The %s made for "):format(subject.purpose) or "Made for "
  local from = constants[1] and " from " .. table.concat(list.unique(constants), ", ") or ""
  return made .. c.comment_text(subject.name) .. from
end

---@param parameter Parameter
---@return string
function comments.port(parameter)
  local port = { name = parameter.port.name, shape = parameter.port.view.shape }
  return sentence(("%s is %s, row-major"):format(parameter.name, named(port)))
end

---@param program Program
---@return fun(subject: Tensor, note: string): string the comment on a buffer or a weight
function comments.tensors(program)
  local first_kernels, first_users, orders = {}, {}, {}
  for _, schedule in ipairs(list.reversed(program.schedules)) do
    for _, node in ipairs(list.reversed(program.module:nodes())) do
      local kernel = schedule.kernels[node]
      for _, operand in ipairs(kernel and not kernel.parts and kernel.operands or {}) do
        local root, order, is_whole = tensor.root(operand.tensor), operand_order(node, operand)
        first_kernels[root], first_users[root] = kernel, node
        orders[operand.tensor] = is_whole and order or orders[operand.tensor]
      end
    end
  end
  return function(subject, note)
    local value, node = subject.value, first_users[subject]
    local what = value and named(value)
      or origin_of(subject, node or { sources = {} }, first_kernels[subject])
    local whole = value
      and not subject.pack
      and list.product(value.shape) == subject.size
      and view.new(subject, value.shape, value.strides, 0)
    local order = subject.layout
      or whole and whole:is_contiguous() and "row-major"
      or orders[subject]
      or whole and "with strides " .. shown(whole.strides)
      or shown({ subject.size })
    return sentence(("%s, as %s %s%s"):format(what, subject.dtype, order, note))
  end
end

return comments
