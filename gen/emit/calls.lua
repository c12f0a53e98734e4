-- The function that runs an entry: a typed call for each kernel, and the model's loops and branches.
local Kernel = require("kernels.kernel")
local Listing = require("emit.listing")
local S = require("ir.size")
local c = require("kernels.text.c")
local comments = require("emit.comments")
local list = require("base.list")
local symbols = require("emit.symbols")
local tensor = require("ir.tensor")

local calls = {}

-- Below this, handing out the work and moving its data between cores costs more than it gains.
local FEWEST_SHARED_CYCLES = 12000
local INDENT = "    "
local EXTREMES = [[
#define LEAST(a, b) ((a) < (b) ? (a) : (b))
#define MOST(a, b) ((a) > (b) ? (a) : (b))

]]

---@class CallWriter
---@field program Program
---@field symbols Symbols
---@field counters table<LoopSpace, string>
---@field loops integer how many are open
---@field next_call integer its place in the manifest's list
---@field is_used table<string, boolean> by the name of a parameter
---@field pieces ListedPiece[]
---@field names table<Atom, string> of the sizes that the block at hand can see
---@field locals { name: string, piece: ListedPiece }[] those that it has declared, in any block
---@field indent string of that block
---@field tested_at integer? the number of pieces when the status was last known to be good
local CallWriter = {}
CallWriter.__index = CallWriter

---@param format string
---@param ... string|integer
---@return ListedPiece
function CallWriter:line(format, ...)
  self.pieces[#self.pieces + 1] = { text = self.indent .. format:format(...) .. "\n", owner = "calls" }
  return self.pieces[#self.pieces]
end

---@param atom Atom
---@param stem string
---@param value string
function CallWriter:declare(atom, stem, value)
  local name = ("%s_%d"):format(stem, #self.locals + 1)
  local piece = self:line("const %s %s = %s;", S.c_type(atom), name, value)
  table.insert(self.locals, { name = name, piece = piece })
  self.names[atom] = name
end

---Declares what the size needs, so call it before the line that takes it is begun.
---@param size Size
---@return string its C
function CallWriter:size(size)
  local function with_macros(text)
    local changed = text:gsub("%l+%(", string.upper)
    self.is_used.extremes = self.is_used.extremes or changed ~= text
    return changed
  end
  local function name_of(atom)
    local name = self.names[atom]
    assert(name or atom.op ~= "symbol", "a symbol is used before it has a value")
    self.is_used[name or ""] = true
    return name
  end
  return with_macros(S.in_c(size, name_of, function(atom, text)
    self:declare(atom, "size", with_macros(text))
    return name_of(atom)
  end))
end

---@param test Test
---@return string a C condition
function CallWriter:test(test)
  local atom, negated = S.atom(S.count(test)), S.atom(1 - S.count(test))
  local either = atom or negated or {}
  local joint = atom and ({ least = " && ", most = " || " })[atom.op]
  if atom and joint and S.low(atom.args[1]) >= 0 and S.low(atom.args[2]) >= 0 then
    local sides = list.map(atom.args, function(side)
      local text = self:test(S.test(side))
      return text:find(joint == " && " and " || " or " && ", 1, true) and "(" .. text .. ")" or text
    end)
    return table.concat(sides, joint)
  elseif either.op == "less" or either.op == "equal" then
    local sign = either.op == "less" and (atom and "<" or ">=") or atom and "==" or "!="
    local left, right = self:size(either.args[1]), self:size(either.args[2])
    return tonumber(left)
        and ("%s %s %s"):format(right, sign:gsub("[<>]", { ["<"] = ">", [">"] = "<" }), left)
      or ("%s %s %s"):format(left, sign, right)
  end
  return self:size(S.count(test)) .. (test and " != 0" or "")
end

---@param source { tensor: Tensor, offset: Size }
---@return string a pointer of its type
function CallWriter:address(source)
  local owner, root = source.tensor, tensor.root(source.tensor)
  local name = self.symbols.tensors[root]
  local function step(size, counter)
    local is_back = S.high(size) < 0
    local amount = self:size(is_back and -size or size)
    amount = amount:find("[-+/]") and "(" .. amount .. ")" or amount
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
local function is_shared(node, kernel)
  local work = kernel.work or Kernel.work_of(node)
  work = S.is_symbolic(work) and S.quotient(work, math.abs(work.terms[1].factor)) or work
  local least = math.min(FEWEST_SHARED_CYCLES / kernel.cycles, 1) * S.high(work)
  return kernel.cycles >= FEWEST_SHARED_CYCLES
    and S.all(S.less(1, kernel.tasks), S.at_most(math.ceil(least), work))
end

---@param node Node
---@param kernel Kernel
function CallWriter:call(node, kernel)
  local is_needed = Kernel.is_needed(node)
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
  local shared, caller = is_shared(node, kernel), self.symbols.function_of[node].caller
  local sharing = shared == true and "SHARED"
    or shared and self:test(shared) .. " ? SHARED : ALONE"
    or "ALONE"
  local tasks = (S.is_symbolic(kernel.tasks) and "(size_t)(%s)" or "%s"):format(self:size(kernel.tasks))
  table.insert(self.pieces, { text = comments.call(node, self.indent) .. "\n", owner = "calls" })
  if type(shared) == "table" or S.is_symbolic(kernel.tasks) then
    table.insert(arguments, 1, argument("sharing", sharing) .. "," .. argument("tasks", tasks))
  else
    arguments[1] = (" %s, %s,%s"):format(sharing, tasks, arguments[1])
  end
  self:line("%s%s(run,%s);", test, caller, table.concat(arguments, ",")).is_call = true
  self.next_call, self.is_used.run = self.next_call + 1, true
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
    self:block(("if (%s)"):format(condition), node.body)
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
  self:declare(atom, "extent", ("(%s)*(%s)"):format(S.c_type(atom), self:address(node.input)))
  local piece = self.pieces[#self.pieces]
  piece.text = ("%s /* %s */\n"):format(piece.text:sub(1, -2), c.comment_text(atom.name --[[@as string]]))
  self.is_used.run, self.tested_at = true, #self.pieces
end

---@param nodes Node[]
function CallWriter:nodes(nodes)
  local program = self.program
  for _, node in ipairs(nodes) do
    local condition = node.condition and ("*(%s)"):format(self:address(node.condition))
      or node.holds and self:test(S.test(node.holds))
    if program.schedule.kernels[node] then
      self:call(node, program.schedule.kernels[node])
    elseif node.kind == "check" then
      local status = node.misfit and "MISFIT_" .. list.index_of(program.module.misfits, node.misfit) - 1
      if node.holds and node.sources[1] then
        table.insert(self.pieces, { text = comments.call(node, self.indent) .. "\n", owner = "calls" })
      end
      self:line("REQUIRE(run, %s, %s_%s);", condition, program.settings.name, status or node.status)
      self.is_used.run = true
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
---@return string the head of a static function
function calls.head(name, declarations, ending)
  local phrases = list.map(declarations, function(declaration, place)
    return declaration .. (place < #declarations and "," or ")" .. ending)
  end)
  return Listing.filled(("static void %s("):format(name), phrases, INDENT .. INDENT)
end

---@param sizes Size[] that follow from the caller's
---@param names Symbols
---@param api Interface whose sizes the C has in the array `sizes`
---@param are_tests boolean?
---@return string[] their C
---@return string[] the lines that must come before it
function calls.formulas(sizes, names, api, are_tests)
  local fields = { names = list.merge({}, names.sizes), is_used = {}, locals = {}, pieces = {}, indent = "" }
  local writer = setmetatable(fields, CallWriter)
  local texts = list.map(sizes, function(size)
    return are_tests and writer:test(S.test(size)) or writer:size(size)
  end)
  local given = list.map(S.symbols(sizes), function(symbol)
    local name = names.sizes[symbol]
    return ("const ptrdiff_t %s = (ptrdiff_t)sizes[%d];"):format(name, list.index_of(api.sizes, name) - 1)
  end)
  return texts,
    list.join(given, { writer.is_used.extremes and EXTREMES or nil }, list.field(writer.pieces, "text"))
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
end

---@param program Program
---@param entry Entry
---@param listing Listing takes the function
function calls.write(program, entry, listing)
  local names, next_call = symbols.of(program), program.schedule.sequences[entry].first_call
  local fields = { program = program, symbols = names, next_call = next_call }
  fields.counters, fields.loops, fields.is_used, fields.pieces = {}, 0, {}, listing.pieces
  fields.names, fields.locals, fields.indent = list.merge({}, names.sizes), {}, ""
  local writer = setmetatable(fields, CallWriter)
  local declarations = symbols.declarations(names.of_entry)
  local head = writer:line("%s", calls.head("run_model" .. symbols.suffix(entry), declarations, " {"))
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
  for _, each in ipairs(writer.locals) do
    each.piece.text = writer.is_used[each.name] and each.piece.text
      or each.piece.text:gsub("const.- = ", "(void)", 1)
  end
  head.text, writer.indent = (writer.is_used.extremes and EXTREMES or "") .. head.text, ""
  writer:line("}\n")
end

return calls
