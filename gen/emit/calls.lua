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
---@field section Section
---@field counters table<LoopSpace, string>
---@field loops integer how many are open
---@field next_call integer its place in the manifest's list
---@field is_used table<string, boolean> by the name of a parameter
---@field pieces ListedPiece[]
---@field names table<Atom|string, string> of the sizes and checks that the block at hand can see
---@field namer Namer
---@field kernel Kernel? the one being called, whose plan has words for its sizes
---@field locals { name: string, piece: ListedPiece }[] those that it has declared, in any block
---@field indent string of that block
---@field has_overwritten boolean? a state in place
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

---@param text string of a size
---@return boolean whether it says more than a name would, as `height / 2` does
local function is_plain(text)
  return not text:find(" ") or text:find("^[%w_]+ [*/] [%w_]+$") ~= nil
end

---@param names Symbols
---@param pieces ListedPiece[] takes the lines
---@param prefix string? of the header's names
---@return CallWriter
local function new_writer(names, pieces, prefix)
  local fields = { symbols = names, pieces = pieces, namer = c.namer(prefix), indent = "" }
  fields.names, fields.is_used, fields.locals = list.merge({}, names.sizes), {}, {}
  fields.counters, fields.loops = {}, 0
  fields.namer:claim(list.names(names.of_entry))
  return setmetatable(fields, CallWriter)
end

---@param size Size
---@param name string
---@param value string
---@param note string?
function CallWriter:declare(size, name, value, note)
  local piece =
    self:line("const %s %s = %s; /* %s%s */", S.c_type(size), name, value, comments.range(size), note or "")
  table.insert(self.locals, { name = name, piece = piece })
end

---@param text string of a size
---@return string the same with the macros of run_model
function CallWriter:with_macros(text)
  local changed = text:gsub("%l+%(", string.upper)
  self.is_used.extremes = self.is_used.extremes or changed ~= text
  return changed
end

---@param key Atom|string
---@param size Size
---@param stem string
---@param text string
---@return string the name of a new local, which is about to be used
function CallWriter:bind(key, size, stem, text)
  local number = 1
  while not self.namer:claim({ stem .. "_" .. number }) do
    number = number + 1
  end
  local name = stem .. "_" .. number
  self:declare(size, name, self:with_macros(text))
  self.names[key], self.is_used[name] = name, true
  return name
end

---Declares what the size needs, so call it before the line that takes it is begun.
---@param size Size
---@param role string? names it for this use alone, unless it is plain as it is
---@return string its C
function CallWriter:size(size, role)
  local function name_of(atom)
    local name = self.names[atom]
    assert(name or atom.op ~= "symbol", "a symbol is used before it has a value")
    self.is_used[name or ""] = true
    return name
  end
  local key, kernel = (role or "") .. " " .. S.key(size), self.kernel or { size_names = {}, sizes = {} }
  local function field_of(value)
    return (list.find_by(kernel.sizes, "size", value) or {}).name
  end
  local goal = field_of(size) or role
  local whole = self.names[key]
    or S.in_c(size, name_of, function(atom, text, is_long)
      local own = S.of(atom)
      local stem = kernel.size_names[own]
        or atom.label
        or text:find("^least%(extent_[%w_]+, %d+%)$") and "capped_extent"
        or is_long and (field_of(own) or own == size and role or goal and goal .. "_term" or "size")
      return stem and not is_plain(text) and self:bind(atom, own, stem, text) or nil
    end)
  return role and not is_plain(whole) and self:bind(key, size, role, whole) or self:with_macros(whole)
end

---@param test Test
---@param roles table<Size, string>? of what it compares
---@return string a C condition
function CallWriter:test(test, roles)
  roles = roles or {}
  local atom, negated = S.atom(S.count(test)), S.atom(1 - S.count(test))
  local either = atom or negated or {}
  local joint = atom and ({ least = " && ", most = " || " })[atom.op]
  if atom and joint and S.low(atom.args[1]) >= 0 and S.low(atom.args[2]) >= 0 then
    local sides = list.map(atom.args, function(side)
      local text = self:test(S.test(side), roles)
      return text:find(joint == " && " and " || " or " && ", 1, true) and "(" .. text .. ")" or text
    end)
    return table.concat(sides, joint)
  elseif either.op == "less" or either.op == "equal" then
    local sign = either.op == "less" and (atom and "<" or ">=") or atom and "==" or "!="
    local first, second = either.args[1], either.args[2]
    if either.op == "less" and math.type(first) and not roles[second] then
      ---@cast first integer
      second, first = S.reduced(second, first + 1)
      first = first - 1
    elseif either.op == "less" and math.type(second) and not roles[first] then
      first, second = S.reduced(first, second --[[@as integer]])
    end
    local left, right = self:size(first, roles[first]), self:size(second, roles[second])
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
  local tasks, shared, work = self:size(kernel.tasks, "tasks"), is_shared(node, kernel)
  local roles = list.merge({ [work or 0] = "work" }, { [kernel.tasks] = "tasks" })
  local sharing = shared == true and "SHARED"
    or shared and self:test(shared, roles) .. " ? SHARED : ALONE"
    or "ALONE"
  local caller = self.section.function_of[node].caller
  tasks = (tonumber(tasks) and "%s" or tasks:find(" ") and "(size_t)(%s)" or "(size_t)%s"):format(tasks)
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

---@param sizes Size[] that follow from the caller's
---@param names Symbols
---@param api Interface whose sizes the C has in the array `sizes`
---@param are_tests boolean?
---@return string[] their C
---@return string[] the lines that must come before it
function calls.formulas(sizes, names, api, are_tests)
  local writer = new_writer(names, {})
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
  local writer = new_writer(names, {}, program.settings.name .. "_")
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
  for _, each in ipairs(writer.locals) do
    each.piece.text = writer.is_used[each.name] and each.piece.text
      or each.piece.text:gsub("const.- = ", "(void)", 1)
  end
  head.text, writer.indent = (writer.is_used.extremes and EXTREMES or "") .. head.text, ""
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
