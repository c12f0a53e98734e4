-- The kernel of a parallel loop. A task is one band, which goes through the kernels of the loop's body while
-- it is in the cache. The tensors between them are in scratch.
local Formula = require("kernels.text.formula")
local Kernel = require("kernels.kernel")
local S = require("ir.size")
local c = require("kernels.text.c")
local code = require("kernels.text.code")
local dtypes = require("ir.dtypes")
local index = require("kernels.text.index")
local list = require("base.list")
local loops = require("kernels.text.loops")
local placement = require("ir.memory.placement")
local tensor = require("ir.tensor")
local view = require("ir.view")

local bands = {}

---@param parts Kernel[]
---@return Placed[]
local function private_buffers(parts)
  local buffers, by_tensor = {}, {}
  for step, part in ipairs(parts) do
    for _, operand in ipairs(part.operands) do
      local owner = operand.tensor
      if owner.role == "private" then
        if not by_tensor[owner] then
          by_tensor[owner] = { tensor = owner, bytes = tensor.bytes(owner), first = step }
          buffers[#buffers + 1] = by_tensor[owner]
        end
        by_tensor[owner].last = step
      end
    end
  end
  return buffers
end

---@param node Node a parallel loop
---@param target Target
---@param parts Kernel[] those of its body
---@param repeats number how often each part does all its work, at the bound
---@return Kernel that calls the parts, without its text
function bands.around(node, target, parts, repeats)
  local kernel = Kernel.new(target, node)
  local most_scratch = 0
  kernel.parts, kernel.cycles = node.body, 0
  for _, part in ipairs(parts) do
    most_scratch = math.max(most_scratch, part.scratch_bytes)
    kernel.cycles, kernel.macs =
      kernel.cycles + repeats * part.cycles, kernel.macs + math.floor(repeats * part.macs)
    kernel.spared = (kernel.spared or 0) + math.floor(repeats * (part.spared or 0))
    kernel.obstacle = kernel.obstacle or part.obstacle
    list.merge(kernel.size_names, part.size_names)
    for _, field in ipairs(part.sizes) do
      kernel.size_names[field.size] = kernel.size_names[field.size] or ("part_" .. field.name)
    end
  end
  if most_scratch > 0 then
    kernel:scratch(most_scratch, "job->scratch", "that of each part in turn")
  end
  return kernel
end

---@param node Node a parallel loop
---@return number how many of its longest bands it has the work of, at the bound
local function repeats_of(node)
  local shape = node.space.shape
  return node.symbol and S.high(list.product(shape, 1, #shape - 1) * node.total) / S.high(node.symbol)
    or S.high(list.product(shape))
end

---@param node Node a parallel loop
---@param work Size of one band
---@return Size that of all
function bands.in_all(node, work)
  local shape, whole = node.space.shape, {}
  for field, value in pairs({ symbol = node.total, start = 0 }) do
    whole[S.atom(node[field]) or field] = value
  end
  return S.substitute(work, whole) * list.product(shape, 1, node.symbol and #shape - 1 or #shape)
end

---@param node Node a parallel loop
---@param parts Kernel[]
---@return Size that of its slowest part, in all bands
local function work_of(node, parts)
  local slowest = 1
  for place, part in ipairs(parts) do
    slowest = part.cycles > parts[slowest].cycles and place or slowest
  end
  return bands.in_all(node, parts[slowest].work or Kernel.work_of(node.body[slowest]))
end

---@param kernel Kernel of a parallel loop
---@param counter Counter of its last axes
---@param bindings Code[] takes those of the sizes that differ from band to band
---@return fun(size: Size): Code which may add more
local function band_sizes(kernel, counter, bindings)
  local node = kernel.node
  local shape, own, names = node.space.shape, S.symbols({ node.symbol or 0, node.start or 0 }), {}
  if own[1] then
    local place = index.coordinates(counter.variable --[[@as Index]], list.pick(shape, counter.axes))
    local start = loops.let(bindings, "band_start", place[#place] * node.length)
    local rows = loops.let(bindings, "band_rows", index.least(node.length, node.total - start))
    for _, symbol in ipairs(own) do
      local value = tostring(S.of(symbol) == node.symbol and rows or start)
      names[symbol] = value:find(" ") and "(" .. value .. ")" or value
    end
  end
  local function name_of(atom)
    local varies = list.find(own, function(symbol)
      return atom.symbols[symbol]
    end)
    return names[atom] or not varies and code.field(atom) or nil
  end
  return function(size)
    return code.fill(
      S.text(size, name_of, function(atom, text, is_long)
        if is_long then
          names[atom] = ("band_%s_%d"):format(
            kernel.size_names[S.of(atom)] or atom.label or "size",
            #bindings
          )
          bindings[#bindings + 1] = code.binding("ptrdiff_t", names[atom], code.fill(text, {}))
        end
        return names[atom]
      end),
      {}
    )
  end
end

---@param node Node a parallel loop
---@param target Target
---@param parts Kernel[] those of its body
---@return Kernel
function bands.kernel(node, target, parts)
  local shape = node.space.shape
  local kernel = bands.around(node, target, parts, repeats_of(node))
  local tasks, buffers = loops.tasks(kernel, { "band", shape }), private_buffers(parts)
  local bytes, namer, names = placement.assign(buffers, Kernel.ALIGNMENT), c.namer(), {}
  local contents = { "one band's results, on their way from part to part" }
  local results = list.map(buffers, function(buffer)
    local owner, writer = buffer.tensor, node.body[buffer.first]
    names[owner] = namer:fresh("", (owner.purpose or writer.combine or writer.kind) .. "_result")
    table.insert(
      contents,
      ("%s is %s [%d] at %d"):format(names[owner], owner.dtype, S.high(owner.size), buffer.offset)
    )
    return { name = names[owner], type = dtypes[owner.dtype].c, place = index.at("between", buffer.offset) }
  end)
  local between = kernel:scratch(bytes, "between", table.concat(contents, "; "))
  local counters = loops.rows(shape, list.range(1, #shape), tasks.at.band)
  local formula = Formula.new(kernel, { counters = counters, vector = false })

  local plan = { tasks = tasks, between = between, results = results, strides = formula.outer, sizes = {} }
  local value_of = band_sizes(kernel, counters[#counters], plan.sizes)
  kernel.work, kernel.size_names[shape[#shape] or 1] = work_of(node, parts), "bands"

  ---@param operand KernelOperand
  local function address(operand)
    local owner, varies = operand.tensor, S.is_symbolic(operand.offset)
    local offset, moves = varies and 0 or operand.offset, owner.loop == node.space
    local steps = moves and owner.steps or list.repeated(0, #shape)
    local start = names[owner] and index.at(names[owner], offset)
      or formula:reach(view.new(moves and owner.base or owner, shape, steps, offset), Kernel.role_of(operand))
    return varies and code.format("%s + (%s)", start, value_of(operand.offset)) or start
  end
  plan.parts = list.map(parts, function(part, place)
    local is_needed = Kernel.is_needed(node.body[place])
    return {
      is_needed = S.is_symbolic(is_needed) and value_of(S.count(is_needed)) or is_needed,
      caller = node.body[place].kind == "matmul" and "call_product" or "call_part",
      tasks = value_of(part.tasks),
      operands = Kernel.operands_of(part, place, address, value_of),
    }
  end)
  return kernel:expand("bands/bands", plan)
end

return bands
