-- The function that runs an entry: a typed call for each kernel, and the model's loops and branches.
local Listing = require("emit.listing")
local comments = require("emit.comments")
local index = require("kernels.text.index")
local list = require("base.list")
local symbols = require("emit.symbols")
local tensor = require("ir.tensor")

local calls = {}

-- Below this, handing out the work and moving its data between cores costs more than it gains.
local FEWEST_SHARED_CYCLES = 12000
local INDENT = "    "

---@class CallWriter
---@field program Program
---@field symbols Symbols
---@field counters table<LoopSpace, string>
---@field loops integer how many are open
---@field next_call integer its place in the manifest's list
---@field is_used table<string, boolean> by the name of a parameter
---@field pieces ListedPiece[]
local CallWriter = {}
CallWriter.__index = CallWriter

---@param indent string
---@param format string
---@param ... string|integer
---@return ListedPiece
function CallWriter:line(indent, format, ...)
  self.pieces[#self.pieces + 1] = { text = indent .. format:format(...) .. "\n", owner = "calls" }
  return self.pieces[#self.pieces]
end

---@param source { tensor: Tensor, offset: integer }
---@return string a pointer of its type
function CallWriter:address(source)
  local owner, root = source.tensor, tensor.root(source.tensor)
  local name = self.symbols.tensors[root]
  -- The offset comes first, so that a loop that runs backwards forms no pointer before the tensor.
  local address = index.variable(tostring(index.at(name, source.offset)))
  self.is_used[root.role == "temporary" and "arena" or name] = true
  while owner.base do
    address, owner = address + index.variable(self.counters[owner.loop]) * owner.steps[1], assert(owner.base)
  end
  return tostring(address)
end

---@param node Node
---@param kernel Kernel
---@param indent string
function CallWriter:call(node, kernel, indent)
  local operands = list.map(kernel.operands, function(operand)
    return ("\n%s/* %s */ %s"):format(indent .. INDENT, operand.name, self:address(operand))
  end)
  local sharing = kernel.tasks > 1 and kernel.cycles >= FEWEST_SHARED_CYCLES and "SHARED" or "ALONE"
  local caller = self.symbols.function_of[node].caller
  self:line("", "%s", comments.call(node, indent))
  local call =
    self:line(indent, "%s(run, %s, %d,%s);", caller, sharing, kernel.tasks, table.concat(operands, ","))
  call.is_call = true
  self.next_call, self.is_used.run = self.next_call + 1, true
end

---The profiler's hook numbers calls as they are written, whichever way the run goes.
---@param indent string
function CallWriter:renumber(indent)
  self:line(indent, "run->call = %d;", self.next_call)
  self.is_used.run = true
end

---@param head string
---@param nodes Node[]
---@param indent string
function CallWriter:block(head, nodes, indent)
  self:line(indent, "%s {", head)
  self:renumber(indent .. INDENT)
  self:nodes(nodes, indent .. INDENT)
end

---@param node Node a loop or a branch
---@param condition string?
---@param indent string
function CallWriter:control(node, condition, indent)
  if node.kind == "loop" then
    self.loops = self.loops + 1
    local turn, count = self.loops == 1 and "turn" or "turn_" .. self.loops, node.space.shape[1]
    local test = table.concat(list.join({ count and turn .. " < " .. count }, { condition }), " && ")
    self.counters[node.space] = turn
    local head = count and ("for (ptrdiff_t %s = 0; %s; %s++)"):format(turn, test, turn)
    self:block(head or ("while (%s)"):format(test), node.body, indent)
    self.loops = self.loops - 1
  else
    self:block(("if (%s)"):format(condition), node.body, indent)
    self:block("} else", node.otherwise, indent)
  end
  self:line(indent, "}")
  self:renumber(indent)
end

---@param nodes Node[]
---@param indent string
function CallWriter:nodes(nodes, indent)
  local program = self.program
  for _, node in ipairs(nodes) do
    local condition = node.condition and ("*(%s)"):format(self:address(node.condition))
    if program.schedule.kernels[node] then
      self:call(node, program.schedule.kernels[node], indent)
    elseif node.kind == "check" then
      local status = node.misfit and "MISFIT_" .. list.index_of(program.module.misfits, node.misfit) - 1
      self:line(indent, "REQUIRE(run, %s, %s_%s);", condition, program.settings.name, status or node.status)
      self.is_used.run = true
    else
      self:control(node, condition, indent)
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

---@param program Program
---@param entry Entry
---@param listing Listing takes the function
function calls.write(program, entry, listing)
  local names, next_call = symbols.of(program), program.schedule.sequences[entry].first_call
  local fields = { program = program, symbols = names, next_call = next_call }
  fields.counters, fields.loops, fields.is_used, fields.pieces = {}, 0, {}, listing.pieces
  local writer = setmetatable(fields, CallWriter)
  local declarations = symbols.declarations(names.of_entry)
  writer:line("", "%s", calls.head("run_model" .. symbols.suffix(entry), declarations, " {"))
  if next_call > 0 then
    writer:renumber(INDENT)
  end
  writer:nodes(entry.nodes, INDENT)
  for _, parameter in ipairs(names.of_entry) do
    if not writer.is_used[parameter.name] then
      writer:line(INDENT, "(void)%s;", parameter.name)
    end
  end
  writer:line("", "}\n")
end

return calls
