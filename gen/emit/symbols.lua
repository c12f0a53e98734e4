-- The C names of a program's inputs, outputs, buffers, weights and kernels. Kernels with the same text get
-- one function, named after its first user.
local Kernel = require("kernels.kernel")
local S = require("ir.size")
local c = require("kernels.text.c")
local dtypes = require("ir.dtypes")
local faces = require("emit.faces")
local list = require("base.list")
local prelude = require("emit.prelude")
local tensor = require("ir.tensor")

---@class Parameter
---@field port Port
---@field name string
---@field macro string
---@field type string of the pointer
---@field shape_start integer? of an output whose shape a run tells: the place of its first size in `shapes`

---@alias SizeParameter { symbol: Atom, name: string, macro: string }
---@alias LengthParameter { symbol: Atom, name: string, macro: string, index: integer, is_given: boolean }

---@class KernelFunction
---@field name string
---@field caller string the typed function through which an entry calls it
---@field text string
---@field kernel Kernel that of its first user
---@field users Node[]

---A target's part of the file.
---@class Section
---@field schedule Schedule
---@field suffix string what tells its names from the other targets'
---@field functions KernelFunction[] those that it defines, each after those that it calls
---@field function_of table<Node, KernelFunction> its own, or its lender's
---@field lender Section? its base's, whose kernels it takes where its own would be the same

---@class Symbols
---@field inputs Parameter[]
---@field outputs Parameter[]
---@field shapes_length integer
---@field sizes table<Atom, string> those that the caller gives
---@field ranges SizeParameter[] the same without a frame's and the next
---@field held SizeParameter[] those that the state holds instead
---@field lengths LengthParameter[] those, and then the ranges that the state has too
---@field of_entry { name: string, type: string, is_size: boolean? }[] the parameters of run_model
---@field states { index: integer, input: Parameter, output: Parameter, is_in_place: boolean }[]
---@field tensors table<Tensor, string>
---@field places table<Tensor, string> the macros of those in the arena
---@field sections Section[] in the order of the schedules
---@field functions KernelFunction[] those of the best target, each after those that it calls
---@field function_of table<Node, KernelFunction> likewise

local symbols = {}

-- What a size cannot be called: the words of C and C++, and the names that the run functions use.
local TAKEN = [[
  alignas alignof and and_eq asm assert auto bitand bitor bool break case catch char class co_await
  co_return co_yield compl complex concept const const_cast consteval constexpr constinit continue decltype
  default delete do double dynamic_cast else enum errno explicit export extern false float for friend goto
  i386 if imaginary inline int linux long mutable namespace new noexcept noreturn not not_eq nullptr
  operator or or_eq private protected public register reinterpret_cast requires restrict return short signed
  sizeof static static_assert static_cast stderr stdin stdout struct switch template this thread_local throw
  true try typedef typeid typename typeof typeof_unqual union unix unsigned using virtual void volatile
  while xor xor_eq are_apart arena arena_of arguments check_and_run derived enter_default_float_mode
  float_mode flops hooks lock_of own_workspace place previous room_of run run_model shapes sizes stamp
  stamp_start start_stream state_of static_workspace tensors try_lock turn unlock workspace gear vf vi vm
  current_choice start_draws given_weights held_weights lengths next_lengths lengths_of refusal
  close_stream copies lock_and_run run_or_invoke
]]
-- stylua: ignore
local TAKEN_FORMS = {
  "^%A", "^$", "_t$", "^size_%d", "^extent_%d", "^turn_%d", "_for_%d", "^run_model_", "^tensors_of_",
  "^room_of_of_", "^check_lengths", "^check_and_run_of_", "^lock_and_run_of_",
}

---@type table<Program, Symbols>
local known = setmetatable({}, { __mode = "k" })

---The name that reports give a kernel call: that of the source node which does the main work.
---@param node Node
---@return string
function symbols.label(node)
  local source = node.origin or node.sources[1]
  return source and source.name or (node.output or node.body[#node.body].output).tensor.name
end

---@param gear Entry
---@return string what tells its names from those of the other gears and faces
function symbols.suffix(gear)
  return faces.suffix(gear.face) .. (gear.label == "" and "" or "_for_" .. gear.label:gsub(",", "x"))
end

---@param program Program
---@param length Length of one of its entries
---@param place integer there
---@return integer its place in the workspace, from 0
function symbols.length_index(program, length, place)
  return (program.whole and list.index_of(list.names(program.whole.module.lengths), length.name) or place) - 1
end

---@param subject Tensor
---@param role string? in which a kernel reads it, for one that the model has no name for
---@return string
local function described(subject, role)
  local purpose = subject.purpose or not subject.value and role
  return subject.name .. (purpose and " " .. purpose or "")
end

---@param schedule Schedule
---@return table<Tensor, string> such as "bias", as the first expression to read each has it
local function roles_of(schedule)
  local roles = {}
  for _, call in ipairs(list.reversed(schedule.calls)) do
    for _, node in ipairs(schedule.kernels[call].parts or { call }) do
      list.merge(roles, schedule.kernels[node].roles)
    end
  end
  return roles
end

---Names are in lower case, which keeps them clear of macros.
---@param program Program
---@param result Symbols
---@param namer Namer
---@param whole Symbols? if the program is a face
local function name_sizes(program, result, namer, whole)
  local module = program.module
  local frame = program.settings.image and S.symbols(module.inputs[1].view:sizes()) or {}
  for _, symbol in ipairs(frame) do
    result.sizes[symbol] = symbol.name
  end
  namer:claim(list.join(module.gear_parameters or {}, list.names(frame)))
  local named = list.map(list.without(module.symbols, frame), function(symbol)
    local text = symbol.name:lower()
    local word = text:gsub("%W+", "_"):match("^_?(.-)_?$")
    local is_taken = TAKEN:find("%s" .. word .. "%s")
      or list.find(TAKEN_FORMS, function(form)
        return word:find(form) ~= nil
      end)
    local name = namer:fresh(is_taken and "dim_" or "", text)
    result.sizes[symbol] = name
    return { symbol = symbol, name = name, macro = faces.stem(program) .. "_" .. name:upper() }
  end)
  result.lengths = list.collect(module.lengths, function(length)
    local parameter = length.symbol and assert(list.find_by(named, "symbol", length.symbol))
    local index = symbols.length_index(program, length, list.index_of(module.lengths, length) or 0)
    if parameter and whole and not length.is_given then
      parameter.macro = whole.lengths[index + 1].macro
    end
    return parameter and list.merge(parameter, { index = index, is_given = length.is_given })
  end)
  result.held = list.filter_by(result.lengths, "is_given", false)
  result.ranges = module.faces and {} or list.without(named, result.held)
  for index, output in ipairs(result.outputs) do
    local rank, is_told = 0, false
    for _, entry in ipairs(module.entries) do
      local shape = entry.outputs[index].view.shape
      rank, is_told = math.max(rank, #shape), is_told or list.without(S.symbols(shape), frame)[1] ~= nil
    end
    output.shape_start = is_told and result.shapes_length or nil
    result.shapes_length = result.shapes_length + (is_told and rank or 0)
  end
end

---@param program Program
---@param namer Namer
---@param whole Symbols? if the program is a face
---@return Symbols with only the parameters
local function name_parameters(program, namer, whole)
  local module, result = program.module, { tensors = {}, places = {}, sizes = {}, shapes_length = 0 }
  local function parameter(port, name, macro, is_written)
    result.tensors[port.view.tensor] = name
    local type = (is_written and "" or "const ") .. dtypes[port.view.dtype].c .. " *"
    local stem = port.state and program.settings.name or faces.stem(program)
    return { port = port, name = name, macro = stem .. "_" .. macro, type = type }
  end
  result.inputs = list.map(module.inputs, function(port, index)
    return parameter(port, namer:fresh("in_", port.name), "INPUT_" .. index - 1, false)
  end)
  result.outputs = list.map(module.outputs, function(port, index)
    return parameter(port, namer:fresh("out_", port.name), "OUTPUT_" .. index - 1, true)
  end)
  name_sizes(program, result, namer, whole)
  local own = { { name = "run", type = "struct run *" }, { name = "arena", type = "unsigned char *" } }
  result.of_entry = list.join(
    own,
    result.inputs,
    result.outputs,
    { result.shapes_length > 0 and { name = "shapes", type = "int64_t *" } or nil }
  )
  result.states = list.map(module.states, function(state)
    local macro, port = "STATE_" .. state.number - 1, state.port
    local is_appended = state.is_in_place and state.input and state.output and true or false
    local is_one = is_appended or not state.output
    local name = state.input and namer:fresh(is_one and "state_" or "old_", port.name)
    local old = state.input and parameter(state.input, name, macro, false)
    name = is_one and name or namer:fresh("new_", port.name)
    local new = state.output and parameter(state.output, name, macro, true)
    list.extend(result.of_entry, is_appended and { new } or list.join({ old }, { new }))
    return { index = state.number - 1, input = old, output = new, is_in_place = is_appended }
  end)
  if module.lengths[1] then
    table.insert(result.of_entry, { name = "next_lengths", type = "size_t *" })
  end
  if module.draws then
    result.tensors[tensor.draws] = namer:fresh("in_", tensor.draws.name)
    table.insert(result.of_entry, { name = result.tensors[tensor.draws], type = "const uint32_t *" })
  end
  for _, symbol in ipairs(module.symbols) do
    table.insert(result.of_entry, { name = result.sizes[symbol], type = "ptrdiff_t ", is_size = true })
  end
  return result
end

---Each gear has tensors of its own for the same parameters.
---@param entry Entry
---@param result Symbols
local function name_ports(entry, result)
  for _, role in ipairs({ "inputs", "outputs" }) do
    for index, port in ipairs(entry[role]) do
      result.tensors[port.view.tensor] = result[role][index].name
    end
  end
  for index, state in ipairs(entry.states) do
    for _, side in ipairs({ "input", "output" }) do
      if state[side] then
        result.tensors[state[side].view.tensor] = result.states[index][side].name
      end
    end
  end
end

---@param kernel Kernel
---@param label string
---@param namer Namer
---@return string a name that is free, as are those of the kernel's own struct and functions
local function kernel_name(kernel, label, namer)
  local name = namer:fresh("kernel_", label)
  local own = { name .. "_operands" }
  for word in pairs(kernel.words) do
    local ending = word:match("^" .. Kernel.NAME .. "(_.*)")
    own[#own + 1] = ending and name .. ending
  end
  return namer:claim(own) and name or kernel_name(kernel, label, namer)
end

---@param section Section
---@param gear Entry
---@param namer Namer
---@param by_text table<Section, table<string, KernelFunction>>
local function name_functions(section, gear, namer, by_text)
  local schedule, own = section.schedule, by_text[section]
  for _, call in ipairs(schedule.sequences[gear].calls) do
    local parts = schedule.kernels[call].parts or {}
    for _, node in ipairs(list.join(parts, { call })) do
      local kernel = schedule.kernels[node]
      local text = kernel.text:gsub("PART@(%d+)", function(index)
        return section.function_of[parts[tonumber(index)]].name
      end)
      local lent = not own[text] and section.lender and by_text[section.lender][text]
      if lent and prelude.has_same_helpers(kernel, lent.kernel) then
        own[text] = lent
      elseif not own[text] then
        local label = symbols.label(node) .. (node ~= call and " " .. (node.combine or node.kind) or "")
        local purpose = node.purpose or node.kind == "map" and node.output.tensor.purpose
        label = label .. (purpose and " " .. purpose or "") .. symbols.suffix(gear) .. section.suffix
        local name, caller = kernel_name(kernel, label, namer), namer:fresh("call_kernel_", label)
        own[text] =
          { name = name, caller = caller, text = text:gsub(Kernel.NAME, name), kernel = kernel, users = {} }
        table.insert(section.functions, own[text])
      end
      if not (section.lender and section.lender.function_of[node] == own[text]) then
        table.insert(own[text].users, node)
      end
      section.function_of[node] = own[text]
    end
  end
end

---@param program Program
---@param namer Namer
---@return Section[] the best first
local function name_sections(program, namer)
  local of_target, by_text = {}, {}
  return list.reversed(list.map(list.reversed(program.schedules), function(schedule)
    local target = schedule.target
    local section = { schedule = schedule, functions = {}, function_of = {}, lender = of_target[target.base] }
    section.suffix = program.schedules[2] and "_on_" .. target.name or ""
    of_target[target], by_text[section] = section, {}
    for _, gear in ipairs(program.module.entries) do
      name_functions(section, gear, namer, by_text)
    end
    return section
  end))
end

---Faces have parameters of the same names, which nothing else may then take.
---@param program Program
---@param result Symbols
---@param namer Namer
local function name_faces(program, result, namer)
  for _, face in ipairs(faces.of(program)) do
    local own = face == program and result or name_parameters(face, c.namer(namer.reserved), result)
    for _, gear in ipairs(face.module.entries) do
      name_ports(gear, own)
    end
    if own ~= result then
      for _, parameter in ipairs(own.of_entry) do
        namer:claim({ parameter.name })
      end
      own.tensors, own.places = list.merge(result.tensors, own.tensors), result.places
      known[face] = setmetatable(own, { __index = result })
    end
  end
end

---@param program Program or one of its faces
---@return Symbols
function symbols.of(program)
  if program.whole then
    symbols.of(program.whole)
  end
  if known[program] then
    return known[program]
  end
  local namer = c.namer(program.settings.name .. "_") -- the header's names start so
  local result = name_parameters(program, namer)
  name_faces(program, result, namer)
  for index, gear in ipairs(program.module.entries) do
    for _, buffer in ipairs(program.memory.entries[index].buffers) do
      local owner = buffer.tensor
      result.places[owner] = namer:fresh("at_", described(owner) .. symbols.suffix(gear))
      result.tensors[owner] = owner.role == "temporary" and result.places[owner] or result.tensors[owner]
    end
  end
  local roles = roles_of(program.schedule)
  for _, entry in ipairs(program.weights.entries) do
    result.tensors[entry.tensor] = namer:fresh("weight_", described(entry.tensor, roles[entry.tensor]))
  end
  result.sections = name_sections(program, namer)
  local best = result.sections[1]
  local is_called = {}
  for _, each in pairs(best.function_of) do
    is_called[each] = true
  end
  result.function_of = best.function_of
  result.functions = list.filter(
    list.join(best.lender and best.lender.functions or {}, best.functions),
    function(each)
      return is_called[each]
    end
  )
  known[program] = result
  return result
end

---@param list_of { name: string, type: string }[]
---@return string[] declarations
function symbols.declarations(list_of)
  return list.map(list_of, function(parameter)
    return parameter.type .. parameter.name
  end)
end

return symbols
