-- The body of the entry function: one line for each kernel call, and the model's loops and branches.
local c = require("kernels.text.c")
local dtypes = require("ir.dtypes")
local list = require("base.list")
local symbols = require("emit.symbols")
local tensor = require("ir.tensor")

local entry = {}

-- Below this, handing out the work and moving its data between cores costs more than it gains.
local FEWEST_SHARED_CYCLES = 12000

---@class EntryWriter
---@field program Program
---@field symbols Symbols
---@field counters table<LoopSpace, string>
---@field depth integer
---@field calls integer
---@field lines string[]

---@param writer EntryWriter
---@param source { tensor: Tensor, offset: integer }
---@return string a pointer to bytes
local function address(writer, source)
  local owner, bytes = source.tensor, dtypes[source.tensor.dtype].bytes
  local root = tensor.root(owner)
  local name = writer.symbols.tensors[root]
  local terms =
    { root.role == "temporary" and "arena + " .. name or ("BYTES(%s)"):format(name), source.offset * bytes }
  while owner.base do
    terms[#terms + 1], owner =
      c.times(writer.counters[owner.loop], owner.steps[1] * bytes), assert(owner.base)
  end
  return c.sum(terms)
end

---@param writer EntryWriter
---@param nodes Node[]
local function write(writer, nodes)
  local function add(format, ...)
    writer.lines[#writer.lines + 1] = format:format(...)
  end
  -- The profiler's hook numbers calls as they are written, whichever way the run goes.
  local function block(inner)
    add("run->call = %d;", writer.calls)
    write(writer, inner)
  end
  for _, node in ipairs(nodes) do
    local kernel = writer.program.schedule.kernels[node]
    local condition = node.condition and ("*(%s)"):format(address(writer, node.condition))
    if kernel then
      local operands = list.map(kernel.operands, function(operand)
        return address(writer, operand)
      end)
      local is_shared = kernel.tasks > 1 and kernel.cycles >= FEWEST_SHARED_CYCLES
      local name = writer.symbols.function_of[node].name
      add(
        "%s(run, %s, %d, %s);",
        is_shared and "SHARE" or "CALL",
        name,
        kernel.tasks,
        table.concat(operands, ", ")
      )
      writer.calls = writer.calls + 1
    elseif node.kind == "check" then
      local status = node.misfit
        and "MISFIT_" .. list.index_of(writer.program.module.misfits, node.misfit) - 1
      add("REQUIRE(run, %s, %s_%s);", condition, writer.program.settings.name, status or node.status)
    elseif node.kind == "loop" then
      writer.depth = writer.depth + 1
      local turn = writer.depth == 1 and "turn" or "turn_" .. writer.depth
      writer.counters[node.space] = turn
      local count, also = node.space.shape[1], condition and " && " .. condition or ""
      if count then
        add("for (ptrdiff_t %s = 0; %s < %d%s; %s++) {", turn, turn, count, also, turn)
      else
        add("while (%s) {", condition)
      end
      block(node.body)
      add("}\nrun->call = %d;", writer.calls)
      writer.depth = writer.depth - 1
    else
      add("if (%s) {", condition)
      block(node.body)
      add("} else {")
      block(node.otherwise)
      add("}\nrun->call = %d;", writer.calls)
    end
  end
end

---@param program Program
---@param gear Entry
---@return string the statements that refuse missing and overlapping arguments
local function check_arguments(program, gear)
  local names = symbols.of(program).tensors
  local spans = { ("{run->locks, ARENA_START + %d}"):format(program.memory.state_start) }
  local function add(ports, frame_bytes)
    for _, port in ipairs(ports) do
      local subject = port.view.tensor
      local bytes = frame_bytes(port) or tensor.bytes(subject)
      spans[#spans + 1] = bytes ~= 0 and ("{%s, %s}"):format(names[subject], bytes) or nil
    end
  end
  add(list.join(gear.outputs, { gear.shapes }), function(port)
    return port.is_frame_sized and "(size_t)(frame[0] * frame[1])"
  end)
  local written = #spans
  add(gear.inputs, function()
    return gear.frame and "(size_t)((frame[1] - 1) * frame[2] + 3 * frame[0])"
  end)
  local check = "const struct span arguments[] = {%s};\n"
    .. "if (!are_apart(arguments, %d, %d)) {\nrun->status = %s_BAD_ARGUMENT;\nreturn;\n}"
  return check:format(table.concat(spans, ", "), #spans, written, program.settings.name)
end

---@param program Program
---@param gear Entry
---@return string
function entry.body(program, gear)
  local first_call = program.schedule.sequences[gear].first_call
  local lines = {
    check_arguments(program, gear),
    first_call > 0 and ("run->call = %d;"):format(first_call) or nil,
  }
  local writer = {
    program = program,
    symbols = symbols.of(program),
    counters = {},
    depth = 0,
    calls = first_call,
    lines = lines,
  }
  write(writer, gear.nodes)
  return table.concat(lines, "\n")
end

return entry
