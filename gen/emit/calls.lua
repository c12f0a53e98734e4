-- The function that runs an entry: a typed call for each kernel, and the model's loops and branches.
local Kernel = require("kernels.kernel")
local Listing = require("emit.listing")
local S = require("ir.size")
local SizeWriter = require("emit.sizes")
local comments = require("emit.comments")
local list = require("base.list")
local symbols = require("emit.symbols")
local tensor = require("ir.tensor")

local calls = {}

-- Below this, handing out the work and moving its data between cores costs more than it gains.
local FEWEST_SHARED_CYCLES = 12000
local INDENT = "    "

---@class CallWriter: SizeWriter
---@field program Program
---@field section Section
---@field counters table<LoopSpace, string>
---@field loops integer how many are open
---@field next_call integer its place in the manifest's list
---@field has_overwritten boolean? a state in place
---@field tested_at integer? the number of pieces when the status was last known to be good
local CallWriter = setmetatable({}, SizeWriter)
CallWriter.__index = CallWriter

---@param source { tensor: Tensor, offset: Size }
---@return string a pointer of its type
function CallWriter:address(source)
  local owner, root = source.tensor, tensor.root(source.tensor)
  local name = self.symbols.tensors[root]
  local function step(size, counter)
    local is_back = S.high(size) < 0
    local amount = self:factor(is_back and -size or size)
    amount = counter and (amount == "1" and counter or counter .. " * " .. amount) or amount
    return size == 0 and "" or (is_back and " - " or " + ") .. amount
  end
  -- The offset comes first, so that a loop that runs backwards forms no pointer before the tensor.
  local address = name .. step(source.offset)
  self.is_used[root.role == "temporary" and "arena" or name] = true
  while owner.base do
    address, owner = address .. step(owner.steps[1], self.counters[owner.loop]), assert(owner.base)
  end
  return address
end

---@param node Node
---@param kernel Kernel
---@return Test whether there is enough work to share
---@return Size? work
local function is_shared(node, kernel)
  if kernel.cycles < FEWEST_SHARED_CYCLES then
    return false
  end
  local work = kernel.work or Kernel.work_of(node)
  work = S.is_symbolic(work) and S.quotient(work, math.abs(work.terms[1].factor)) or work
  local least = math.ceil(FEWEST_SHARED_CYCLES / kernel.cycles * S.high(work))
  work, least = S.reduced(work, least)
  local is_enough, atom, tasks = S.at_most(least, work), S.atom(work), kernel.tasks
  local enough = atom and S.is_symbolic(is_enough) and { [atom] = S.symbol("enough", least, atom.high) }
  local has_tasks = enough and S.low(S.substitute(tasks, enough)) > 1 or S.less(1, tasks)
  return S.all(has_tasks, is_enough), work
end

---@param node Node
---@param kernel Kernel
function CallWriter:call(node, kernel)
  local is_needed = Kernel.is_needed(node)
  self.kernel = kernel
  local test = is_needed ~= true and ("if (%s) "):format(self:test(is_needed)) or ""
  local function argument(name, value)
    return ("\n%s/* %s */ %s"):format(self.indent .. INDENT, name, value)
  end
  local arguments = list.map(kernel.operands, function(operand)
    return argument(operand.name, self:address(operand))
  end)
  for _, field in ipairs(kernel.sizes) do
    arguments[#arguments + 1] = argument(field.name, self:size(field.size))
  end
  local tasks, is_word = self:size(kernel.tasks, "tasks")
  local shared, work = is_shared(node, kernel)
  local roles = list.merge({ [work or 0] = "work" }, { [kernel.tasks] = "tasks" })
  local sharing = shared == true and "SHARED"
    or shared and self:test(shared, roles) .. " ? SHARED : ALONE"
    or "ALONE"
  local caller = self.section.function_of[node].caller
  tasks = (math.type(kernel.tasks) and "%s" or is_word and "(size_t)%s" or "(size_t)(%s)"):format(tasks)
  table.insert(self.pieces, { text = comments.call(node, self.indent) .. "\n", owner = "calls" })
  if type(shared) == "table" or S.is_symbolic(kernel.tasks) then
    table.insert(arguments, 1, argument("sharing", sharing) .. "," .. argument("tasks", tasks))
  else
    arguments[1] = (" %s, %s,%s"):format(sharing, tasks, arguments[1])
  end
  self:line("%s%s(run,%s);", test, caller, table.concat(arguments, ",")).is_call = true
  self.next_call, self.is_used.run, self.kernel = self.next_call + 1, true, nil
  if is_needed ~= true then
    self:renumber()
  end
end

---The profiler's hook numbers calls as they are written, whichever way the run goes.
function CallWriter:renumber()
  self:line("run->call = %d;", self.next_call)
  self.is_used.run = true
end

---@param head string
---@param nodes Node[]
function CallWriter:block(head, nodes)
  local indent, names = self.indent, self.names
  self:line("%s {", head)
  self.indent, self.names = indent .. INDENT, list.merge({}, names)
  self:renumber()
  self:nodes(nodes)
  self.indent, self.names = indent, names
end

---@param node Node a loop or a branch
---@param condition string?
function CallWriter:control(node, condition)
  if node.kind == "loop" then
    self.loops = self.loops + 1
    local turn, count = self.loops == 1 and "turn" or "turn_" .. self.loops, node.space.shape[1]
    local test =
      table.concat(list.join({ count and turn .. " < " .. self:size(count) }, { condition }), " && ")
    self.counters[node.space] = turn
    local head = count and ("for (ptrdiff_t %s = 0; %s; %s++)"):format(turn, test, turn)
    self:block(head or ("while (%s)"):format(test), node.body)
    self.loops = self.loops - 1
  else
    -- A run that has failed must not move a cache's rows.
    local moves_rows = list.find(node.body, function(inner)
      return inner.output and inner.output.tensor.is_overwritten
    end)
    local test = moves_rows and ("run->status == %s_OK && "):format(self.program.settings.name) or ""
    self:block(("if (%s%s)"):format(test, condition), node.body)
    self:block("} else", node.otherwise)
  end
  self:line("}")
  self:renumber()
end

---@param node Node a measure
function CallWriter:measure(node)
  local atom, name = assert(S.atom(node.symbol)), self.program.settings.name
  -- A kernel that has failed may have left the value unwritten, or outside its range.
  if self.tested_at ~= #self.pieces then
    self:line("if (run->status != %s_OK) return;", name)
  end
  local value = ("(%s)*(%s)"):format(S.c_type(node.symbol), self:address(node.input))
  local ceiling = atom.ceiling and self.names[S.atom(atom.ceiling)]
  self.names[atom] = self.namer:fresh("extent_", atom.name --[[@as string]])
  self:declare(node.symbol, self.names[atom], value, ceiling and ", and at most " .. ceiling)
  self.is_used.run, self.tested_at = true, #self.pieces
end

---@param node Node a check
---@param condition string
function CallWriter:check(node, condition)
  local program = self.program
  local status = node.misfit and "MISFIT_" .. list.index_of(program.module.misfits, node.misfit) - 1
  if node.holds then
    local fact = condition:gsub(" >= 1$", " > 0") -- two nodes may say the same in other words
    if self.names[fact] then
      return
    end
    self.names[fact] = fact
    table.insert(self.pieces, { text = comments.check(node, self.indent) .. "\n", owner = "calls" })
  end
  self:line("REQUIRE(run, %s, %s_%s);", condition, program.settings.name, status or node.status)
  self.is_used.run = true
end

---@param nodes Node[]
function CallWriter:nodes(nodes)
  local kernels = self.section.schedule.kernels
  for _, node in ipairs(nodes) do
    local condition = node.condition and ("*(%s)"):format(self:address(node.condition))
      or node.holds and self:test(S.test(node.holds))
    if node.kind == "scatter" and node.output.tensor.is_overwritten and not self.has_overwritten then
      self:line(
        "if (run->status != %s_OK) return; /* nothing fails from here on */",
        self.program.settings.name
      )
      self.has_overwritten = true
    end
    if kernels[node] then
      self:call(node, kernels[node])
    elseif node.kind == "check" then
      self:check(node, condition --[[@as string]])
    elseif node.kind == "measure" then
      self:measure(node)
    else
      self:control(node, condition)
    end
  end
end

---@param name string
---@param declarations string[] of the parameters
---@param ending string
---@param is_inline boolean?
---@return string the head of a static function
function calls.head(name, declarations, ending, is_inline)
  local phrases = list.map(declarations, function(declaration, place)
    return declaration .. (place < #declarations and "," or ")" .. ending)
  end)
  return Listing.filled(
    ("static %svoid %s("):format(is_inline and "ALWAYS_INLINE " or "", name),
    phrases,
    INDENT .. INDENT
  )
end

---@param entry Entry
function CallWriter:shapes(entry)
  for index, port in ipairs(entry.outputs) do
    local start = self.symbols.outputs[index].shape_start
    for axis, size in ipairs(start and port.view.shape or {}) do
      self:line("shapes[%d] = %s;", start + axis - 1, self:size(size))
      self.is_used.shapes = true
    end
  end
  for place, length in ipairs(entry.lengths) do
    local index = symbols.length_index(self.program, length, place)
    self:line("next_lengths[%d] = (size_t)(%s);", index, self:size(length.next))
    self.is_used.next_lengths = true
  end
end

---@param program Program
---@param section Section
---@param entry Entry
---@param name string
---@return ListedPiece[] the function, of which only the first has its name
local function function_for(program, section, entry, name)
  local names, next_call = symbols.of(program), section.schedule.sequences[entry].first_call
  local sizes = SizeWriter.new(names, program.settings.name .. "_")
  local writer = setmetatable(sizes, CallWriter) --[[@as CallWriter]]
  writer.counters, writer.loops = {}, 0
  writer.program, writer.section, writer.next_call = program, section, next_call
  local declarations = symbols.declarations(names.of_entry)
  local head = writer:line("%s", calls.head(name, declarations, " {", program.memory.calls_directly))
  writer.indent = INDENT
  if next_call > 0 then
    writer:renumber()
  end
  writer:nodes(entry.nodes)
  writer:shapes(entry)
  for _, parameter in ipairs(names.of_entry) do
    if not writer.is_used[parameter.name] then
      writer:line("(void)%s;", parameter.name)
    end
  end
  writer:void_unused_locals()
  head.text, writer.indent = (writer:macros() or "") .. head.text, ""
  writer:line("}\n")
  return writer.pieces
end

---Targets that make the same calls share a function. Reports show the best target's.
---@param program Program
---@param entry Entry
---@param listing Listing takes the functions
---@return string[] their names, one for each target
function calls.write(program, entry, listing)
  local sections, versions, by_body = symbols.of(program).sections, {}, {}
  for place = #sections, 1, -1 do
    local name = "run_model" .. symbols.suffix(entry) .. sections[place].suffix
    local pieces = function_for(program, sections[place], entry, name)
    local body = table.concat(list.field(pieces, "text"), "", 2)
    by_body[body] = by_body[body] or { name = name, pieces = pieces }
    versions[place] = by_body[body]
  end
  for place, version in ipairs(list.unique(versions)) do
    for _, piece in ipairs(version.pieces) do
      listing:add(place == 1 and piece or { text = piece.text })
    end
  end
  return list.names(versions)
end

return calls
