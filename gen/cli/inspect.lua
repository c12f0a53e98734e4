-- `ingot inspect`: what a model is, what it will cost, and what would stop or slow a build.

local S = require("ir.size")
local compile = require("build.compile")
local core_graph = require("ir.graph")
local errors = require("base.errors")
local list = require("base.list")
local log = require("base.log")
local node_types = require("cli.node_types")
local registry = require("ops.registry")
local source = require("build.source")
local source_graph = require("ir.source")
local summary = require("emit.summary")
local wording = require("base.wording")

local LARGEST_BUFFERS = 5

---@param node SourceNode
---@return string
local function operator_of(node)
  return (node.domain == "" or node.domain == registry.INTERNAL) and node.op or node.domain .. "." .. node.op
end

---@param graph SourceGraph
---@return {op: string, count: integer}[] operators the commonest first
local function count_operators(graph)
  local operators = list.map(list.grouped(source_graph.all_nodes(graph), operator_of), function(nodes)
    return { op = operator_of(nodes[1]), count = #nodes }
  end)
  return list.sorted(operators, function(operator)
    return -operator.count, operator.op
  end)
end

---@param node Node
---@return Tensor[] those that it fills up to an extent: a search's result, or a loop's stacked outputs
local function rooms_of(node)
  return list.collect(core_graph.flatten({ node }), function(inner)
    local written = inner.output and inner.output.tensor
    local is_stacked = written and node.kind == "loop" and not node.parallel and written.loop == node.space
    return (is_stacked or node.kind == "find" or node.kind == "suppress") and inner.output:root() or nil
  end)
end

---@param program Program
---@return table<Atom|Tensor, string> the setting that bounds each symbol, and the room in which one is found
local function bounding_settings(program)
  local bounding = {}
  for _, entry in ipairs(program.module.entries) do
    local dims = list.map(list.names(entry.settings.dim), wording.unspelled)
    for _, port in ipairs(list.reversed(entry.inputs)) do
      for _, symbol in ipairs(S.symbols(port.view.shape)) do
        local is_dim = list.index_of(dims, symbol.name)
        bounding[symbol] = is_dim and "--dim " .. wording.spelled(symbol.name)
          or "--input_shape " .. wording.spelled(port.name, ";")
      end
    end
  end
  local nodes = program.module:nodes()
  for _, cut in ipairs(program.module.cuts) do
    local rooms = list.flat_map(list.filter_by(nodes, "origin", cut.node), rooms_of)
    for _, bounded in ipairs(list.join(cut.symbols, rooms)) do
      bounding[bounded] = ("--max_extent %s=N"):format(wording.spelled(cut.node.name))
    end
  end
  return bounding
end

---@param program Program
---@return {name: string, bytes: integer, settings: string[]}[] with those that would shrink each
local function largest_buffers(program)
  local bounding = bounding_settings(program)
  local buffers = list.map(program.memory.buffers, function(buffer)
    local settings = list.collect(
      list.join(S.symbols({ buffer.tensor.size }), { buffer.tensor }),
      function(key)
        return bounding[key]
      end
    )
    return { name = buffer.tensor.name, bytes = buffer.bytes, settings = list.unique(settings) }
  end)
  buffers = list.sorted(buffers, function(buffer)
    return -buffer.bytes, buffer.name
  end)
  return list.slice(buffers, 1, LARGEST_BUFFERS)
end

---@param input SourceValue
---@return table
local function declared_port(input)
  local shape = input.shape
    and list.map(input.shape, function(size)
      return S.is_symbolic(size) and tostring(size) or size
    end)
  return { name = input.name, dtype = input.dtype, shape = shape, state = input.state }
end

---@param graph SourceGraph
---@return table
local function declared(graph)
  return {
    inputs = list.map(graph.inputs, declared_port),
    outputs = graph.outputs,
    entries = graph.entries and list.map(graph.entries, function(entry)
      return list.changed(declared(entry.graph), { name = entry.name })
    end),
  }
end

---@param model ImportedModel
---@param settings Settings
---@return table result the program's summary, or without one what the model declares
local function inspect(model, settings)
  local operators = count_operators(model.graph)
  log.step(settings, "optimising")
  local program, problems = compile.try(model.graph, settings)
  ---@type table
  local result = program and summary.of(program) or declared(model.graph)
  result.model, result.target = settings.model, settings.target
  result.operators, result.problems = operators, problems
  result.largest_buffers = program and largest_buffers(program)
  return result
end

---@param lines string[]
---@param title string
---@param rows {[1]: string, [2]: string?}[] a label and a text each
local function add_section(lines, title, rows)
  if #rows == 0 then
    return
  end
  local widest_aligned, width = 40, 0
  for _, row in ipairs(rows) do
    width = math.max(width, math.min(#row[1], widest_aligned))
  end
  lines[#lines + 1] = "\n" .. title
  for _, row in ipairs(rows) do
    lines[#lines + 1] = "  " .. row[1] .. (row[2] and (" "):rep(width - #row[1]) .. "  " .. row[2] or "")
  end
end

---@param value table a SourceValue, or a port of the summary
---@return string[]
local function value_row(value)
  local sizes = value.formulas or value.shape
  local shape = sizes and " " .. wording.shape(sizes) or ""
  return { errors.plain(value.name), (value.dtype or "undeclared") .. shape }
end

---@param result table
---@return string[][]
local function cost_rows(result)
  local memory = result.memory
  local live = wording.bytes(memory.live_bytes)
  return {
    { "work", ("%s in %s"):format(wording.macs(result.macs), wording.count(#result.kernels, "kernel")) },
    { "weights", wording.bytes(memory.weight_bytes) },
    { "arena", ("%s (%s live at once)"):format(wording.bytes(memory.arena_bytes), live) },
    { "scratch", wording.bytes(memory.scratch_bytes) .. " a thread" },
    {
      "workspace",
      wording.bytes(memory.workspace_bytes)
        .. (memory.io_in_workspace and ", with the inputs and outputs" or " in all"),
    },
    memory.ram_bytes
      and { "RAM", ("%d bytes with the inputs and outputs, and then the stack"):format(memory.ram_bytes) },
    memory.ram_bytes and { "flash", ("%d bytes of weights, and then the code"):format(memory.weight_bytes) },
  }
end

---@param state StateSummary
---@return string[]
local function state_row(state)
  local carried, shape = "%s %s, from %s%s", wording.shape(state.formulas or state.shape)
  local kept = state.in_place and "; in place" or state.formulas and "; in two copies" or ""
  return {
    errors.plain(state.input),
    carried:format(state.dtype, shape, errors.plain(state.output), kept),
  }
end

---@param gear table
---@return string[]
local function gear_row(gear)
  local cost = ("%s, arena %s"):format(wording.macs(gear.macs), wording.bytes(gear.arena_bytes))
  return {
    table.concat(gear.sizes, ","),
    ("%s -> %s, %s"):format(wording.shapes(gear.inputs), wording.shapes(gear.outputs), cost),
  }
end

---@param range RangeSummary
---@return string[]
local function range_row(range)
  return { errors.plain(range.name), range.low .. " to " .. range.high }
end

---@param buffer table
---@return string[]
local function buffer_row(buffer)
  local remedy = buffer.settings[1] and "; shrinks with " .. table.concat(buffer.settings, " or ") or ""
  return { errors.plain(buffer.name), wording.bytes(buffer.bytes) .. remedy }
end

---@param kernel table
---@return string[]?
local function slow_path_row(kernel)
  if kernel.tier == "scalar" then
    return { errors.plain(kernel.name), table.concat({ kernel.reason, kernel.advice }, "; ") }
  end
end

---@param lines string[]
---@param face table the result, or one of its entries
local function add_interface(lines, face)
  local owner = face.name and " of " .. face.name or ""
  add_section(lines, "Inputs" .. owner, list.collect(face.inputs, value_row))
  add_section(lines, "Outputs" .. owner, list.collect(face.outputs, value_row))
  local sizes = list.filter(face.lengths or {}, function(length)
    return not list.named(face.ranges or {}, length.name)
  end)
  add_section(lines, "Sizes" .. owner, list.collect(list.join(face.ranges or {}, sizes), range_row))
  add_section(lines, "State", list.collect(face.states or {}, state_row))
  add_section(lines, "Gears" .. owner, list.collect(face.gears or {}, gear_row))
end

---@param result table
---@return string
local function describe(result)
  local verdict = #result.problems == 0 and "builds for " .. result.target
    or ("does not build (%s)"):format(wording.count(#result.problems, "problem"))
  local lines = { errors.plain(result.model) .. ": " .. verdict }
  for _, face in ipairs(list.join(result.entries or {}, { result })) do
    add_interface(lines, face)
  end
  local operator_rows = list.collect(result.operators, function(operator)
    return { errors.plain(operator.op), tostring(operator.count) }
  end)
  add_section(lines, "Operators", operator_rows)
  if result.memory then
    add_section(lines, "Precision", node_types.rows(result.nodes))
    local float_rows = list.collect(result.nodes, function(node)
      local text = node.float_reason and ("%s in %s: %s"):format(node.op, node.dtype, node.float_reason)
      return text and { errors.plain(node.name), text }
    end)
    add_section(lines, "Quantised groups that run in floats", float_rows)
    local cut_rows = list.collect(result.partitions, function(cut)
      return { errors.plain(cut.node), ("%s, at most %d"):format(cut.op, cut.max_extent) }
    end)
    add_section(lines, "Shapes that depend on the data", cut_rows)
    add_section(lines, result.ranges and "Cost, at the bounds" or "Cost", cost_rows(result))
    add_section(lines, "Largest buffers", list.collect(result.largest_buffers, buffer_row))
    add_section(lines, "Slow paths (scalar kernels)", list.collect(result.kernels, slow_path_row))
  end
  local problem_rows = list.collect(result.problems, function(problem)
    return { (problem:gsub("\n", "\n  ")) }
  end)
  add_section(lines, "Problems", problem_rows)
  return table.concat(lines, "\n") .. "\n"
end

---@type Command
return {
  name = "inspect",
  summary = "Show a model's inputs, outputs, operators, types and cost, and what would stop or slow a build.",
  examples = { "ingot inspect resnet18.onnx", "ingot inspect encoder.onnx --dim sequence=128 --json" },
  run = function(settings)
    return errors.in_file(settings.model, inspect, source.read(settings), settings)
  end,
  describe = describe,
  status = function(result)
    return #result.problems > 0 and 2 or 0
  end,
}
