-- NAME.c, in the order of its sections: provenance, the memory map, the calls, the vocabulary, the kernels,
-- the prelude, the platform, the entry and the weights. The templates in unit/ and platform/ have the text.
-- With several targets, each has a section with its own vocabulary, kernels and prelude.
local Listing = require("emit.listing")
local S = require("ir.size")
local c = require("kernels.text.c")
local calls = require("emit.calls")
local comments = require("emit.comments")
local dtypes = require("ir.dtypes")
local faces = require("emit.faces")
local graph = require("ir.graph")
local interface = require("emit.interface")
local list = require("base.list")
local prelude = require("emit.prelude")
local signatures = require("emit.signatures")
local states = require("emit.states")
local symbols = require("emit.symbols")
local targets = require("targets")
local template = require("kernels.text.template")
local tensor = require("ir.tensor")
local weights = require("emit.weights")

local c_file = {}

local BANNER_WIDTH = 97 -- of its title and the rule after that

---@param parameter { name: string, is_size: boolean? } of run_model
---@return string the argument for it, from a run function's own
local function converted(parameter)
  return (parameter.is_size and "(ptrdiff_t)" or "") .. parameter.name
end

---@param face Program
---@param entry Entry
---@param rooms table<Tensor, string|integer> the bytes that the caller has for each port
---@return table what the templates read of its inputs and outputs, which lie in the workspace
local function inside_of(face, entry, rooms)
  local names = symbols.of(face)
  local function ports(role)
    return list.map(entry[role], function(port, index)
      local view, parameter = port.view, names[role][index]
      local own = { name = parameter.name, place = names.places[view.tensor], bytes = rooms[view.tensor] }
      if parameter.shape_start and view.is_symbolic then
        local sizes = list.map(view.shape, function(_, axis)
          return ("shapes[%d]"):format(parameter.shape_start + axis - 1)
        end)
        own.bytes = ("sizeof *%s * (size_t)(%s)"):format(own.name, table.concat(sizes, " * "))
      end
      return list.merge(own, { is_frame = not view:is_contiguous() })
    end)
  end
  local inputs, outputs = ports("inputs"), ports("outputs")
  local places = list.field(list.join(inputs, outputs), "place")
  local others = list.slice(names.of_entry, #places + 3)
  return {
    inputs = inputs,
    outputs = outputs,
    places = places,
    arguments = list.join({ "arena" }, places, list.names(others)),
    converted = list.join({ "arena" }, places, list.map(others, converted)),
  }
end

---@param program Program
---@param entry Entry
---@param api Interface
---@return table the C with which a run chooses the entry, and tests that its arguments lie apart
local function checks_of(program, entry, api)
  local names, suffix, needs_sizes = symbols.of(program), symbols.suffix(entry), false
  local spans, rooms = { ("{run->locks, ARENA_START + %d}"):format(program.memory.state_start) }, {}
  local function add(ports, first)
    for index, port in ipairs(ports) do
      local owner, bytes = port.view.tensor, nil
      if not port.view:is_contiguous() then
        bytes = "(size_t)((height - 1) * stride + 3 * width)"
      elseif list.common(S.symbols(port.view.shape), entry.symbols)[1] then
        local room_of = "room_of" .. faces.suffix(entry.face)
        bytes, needs_sizes = ("%s(&tensors%s[%d], sizes)"):format(room_of, suffix, first + index - 1), true
      end
      bytes = bytes or tensor.bytes(owner)
      rooms[owner] = bytes
      spans[#spans + 1] = bytes ~= 0 and ("{%s, %s}"):format(names.tensors[owner], bytes) or nil
    end
  end
  add(entry.outputs, #entry.inputs)
  spans[#spans + 1] = api.shapes and ("{shapes, %d}"):format(8 * api.shapes) or nil
  local written, tests, tests_of_sizes = #spans, {}, {}
  add(entry.inputs, 0)
  for place, size in ipairs(entry.sizes) do
    tests[place] = api.gears[place] .. " == " .. size
    tests_of_sizes[place] = ("sizes[%d] == %d"):format(place - 1, size)
  end
  return {
    label = entry.label,
    suffix = suffix,
    spans = spans,
    written = written,
    inside = program.memory.ports and inside_of(program, entry, rooms) or false,
    needs_sizes = needs_sizes,
    sizes = list.map(api.sizes, function(name, place)
      return entry.sizes[place] or ("(size_t)" .. name)
    end),
    test = table.concat(tests, " && "),
    test_of_sizes = table.concat(tests_of_sizes, " && "),
  }
end

---@param program Program
---@return table[] arenas one for each entry
---@return table[] weights
local function arenas_and_weights(program)
  local names, describe = symbols.of(program), comments.tensors(program)
  local function place_of(placed)
    local subject = placed.tensor
    local life = placed.first and ("; %d calls"):format(placed.last - placed.first + 1)
    local type, comment = dtypes[subject.dtype].c, describe(subject, life or "")
    if (program.memory.ports or {})[subject] then
      comment = ("/* The place of %s%s */"):format(names.tensors[subject], life)
    end
    local name = names.places[subject] or names.tensors[subject]
    return { name = name, type = type, comment = comment, offset = placed.offset, tensor = subject }
  end
  local arenas = list.map(program.module.entries, function(entry, index)
    local owners = { entry.face and "the entry " .. entry.face }
    owners[#owners + 1] = entry.label ~= "" and "the sizes " .. entry.label or nil
    return {
      owner = owners[1] and table.concat(owners, " and ") or false,
      buffers = list.map(program.memory.entries[index].buffers, place_of),
    }
  end)
  return arenas,
    list.map(program.weights.entries, function(placed)
      local weight = place_of(placed)
      weight.literals = program.weights.mode == "inline" and weights.literals(placed.tensor)
      return weight
    end)
end

---@param program Program
---@return table[] the functions through which an entry calls its kernels
local function callers_of(program)
  local called = list.unique(list.flat_map(symbols.of(program).sections, function(section)
    return list.pick(section.function_of, section.schedule.calls)
  end))
  return list.map(called, function(each)
    local fields = list.join(each.kernel.operands, each.kernel.sizes)
    local operands = symbols.declarations(fields)
    local declarations = list.join({ "struct run *run", "enum sharing sharing", "size_t tasks" }, operands)
    return {
      name = each.caller,
      kernel = each.name,
      prototype = calls.head(each.caller, declarations, ";", program.memory.calls_directly),
      declarations = declarations,
      is_brief = each.kernel.tasks == 1 and not each.kernel.parts,
      runner = each.caller:gsub("call_", "run_", 1),
      may_fail = each.kernel.can_fail or each.kernel.parts ~= nil,
      operands = operands,
      arguments = list.names(fields),
      fields = list.map(fields, function(operand)
        return (".%s = %s"):format(operand.name, operand.name)
      end),
    }
  end)
end

---@param program Program
---@return table[] sections those that have something to say, each after its lender
---@return string[] own_names what their helpers are called
local function sections_of(program)
  local own_names = {}
  local sections = list.collect(list.reversed(symbols.of(program).sections), function(section)
    local target, kernels = section.schedule.target, list.field(section.functions, "kernel")
    local features, helpers =
      target.features(program.settings.fma), prelude.library(target):needed_by(kernels)
    list.merge(own_names, list.inverse(list.names(helpers)))
    for _, kernel in ipairs(kernels) do
      list.merge(own_names, list.inverse(list.names(kernel.definitions)))
    end
    return (kernels[1] or not program.schedules[2])
        and {
          target = target,
          schedule = section.schedule,
          functions = section.functions,
          lender = section.lender and section.lender.schedule.target or false,
          includes = select(2, targets.prelude(target.name)),
          features = features[1] and kernels[1] and table.concat(features, ",") or false,
          prelude = helpers,
        }
      or nil
  end)
  return sections, list.sorted_keys(own_names)
end

---@param program Program
---@return { name: string, needs: string }[] choices the targets, each with C for its extensions
---@return string[] extensions all of those, with AVX-512's last
local function choices_of(program)
  local extensions = {}
  local choices = list.map(list.reversed(program.schedules), function(schedule)
    local features = schedule.target.features(program.settings.fma)
    list.extend(extensions, features)
    local needs = features[1] and "HAS_" .. table.concat(features, " | HAS_"):upper() or "0"
    return { name = schedule.target.name, needs = needs }
  end)
  return list.reversed(choices), list.unique(extensions)
end

---@param face Program
---@return table<string, any> what the templates of its run functions read
local function plan_of_face(face)
  local names, api = symbols.of(face), interface.of(face)
  return {
    stem = faces.stem(face),
    own = faces.suffix(face.module.name),
    frame = face.settings.image and names.inputs[1].name or false,
    states = names.states,
    lengths = names.lengths,
    sets_lengths = face.module.lengths[1] ~= nil,
    closes = not face.whole or list.find_by(names.lengths, "is_given", true) ~= nil,
    ports = list.map(list.join(names.inputs, names.outputs), comments.port),
    api = api,
    tables = signatures(face, api),
    declarations = symbols.declarations(names.of_entry),
    arguments = list.names(list.slice(names.of_entry, 2)),
    converted = list.map(list.slice(names.of_entry, 2), converted),
    labels = list.map(api.labels, c.string),
    entries = list.map(face.module.entries, function(entry)
      return checks_of(face, entry, api)
    end),
  }
end

---Such a program runs on a core with no FPU and no libm. Wider targets divide integers through floats.
---@param program Program
---@return boolean whether it has no float at all
local function is_fixed_point(program)
  if program.schedule.target.lanes > 1 or program.module.takes_images then
    return false
  end
  for _, node in ipairs(program.module:nodes()) do
    for _, part in ipairs(list.join(graph.views(node), graph.steps(node))) do
      if dtypes[part.dtype].kind == "float" then
        return false
      end
    end
  end
  return true
end

---@param program Program
---@param provenance { model_sha256: string, weights_sha256: string, version: string }
---@return table<string, any> what the templates read
local function plan_of(program, provenance)
  local names, settings = symbols.of(program), program.settings
  local plan = {
    name = settings.name,
    provenance = provenance,
    is_fleet = program.schedules[2] ~= nil,
    memory = program.memory,
    max_threads = settings.max_threads,
    emulates_fma = not settings.fma and program.schedules[#program.schedules].target.name == "generic",
    sets_float_mode = not is_fixed_point(program),
    has_checks = list.find_by(program.module:nodes(), "kind", "check") ~= nil,
    has_levels = list.find(program.module:nodes(), function(node)
      return node.zero or node.coding
    end) ~= nil,
    states = names.states,
    in_place = list.map(list.field(names.states, "is_in_place"), tostring),
    lengths = names.lengths,
    state_tables = states.tables(program) or false,
    has_entries = program.module.faces ~= nil,
    newer = function(index)
      return ("arena[NEWER_COPY%s]"):format(program.module.faces and " + " .. index or "")
    end,
    draws = names.tensors[tensor.draws] or false,
    api = interface.of(program),
    faces = list.map(faces.of(program), plan_of_face),
    callers = callers_of(program),
    own_workspace = program.memory.is_mapped and "own_workspace()" or "static_workspace",
    file = weights.file(program),
  }
  plan.arenas, plan.weights = arenas_and_weights(program)
  plan.sections, plan.own_names = sections_of(program)
  plan.choices, plan.extensions = choices_of(program)
  plan.includes = list.unique(list.collect(plan.sections, function(section)
    return section.includes
  end))
  plan.target_names = table.concat(list.names(plan.choices), ", ")
  return plan
end

---@param title string
---@param rule string? the character that it is drawn with
---@return string
local function banner(title, rule)
  rule = rule or "="
  return ("/* %s %s %s */"):format(rule:rep(4), title, rule:rep(BANNER_WIDTH - #title))
end

---@param values table<string, any>
---@return fun(name: string, more: table?): string what expands a template with those, and any more
local function includer(values)
  return function(name, more)
    local own = list.changed(values, more or {})
    own.include, own.banner = includer(own), banner
    return template.expand(name .. ".c", own)
  end
end

---@param program Program
---@param section { schedule: Schedule, functions: KernelFunction[] }
---@param listing Listing
local function add_kernels(program, section, listing)
  local is_defined = {}
  for _, each in ipairs(section.functions) do
    for _, definition in ipairs(each.kernel.definitions) do
      if not is_defined[definition.name] then
        is_defined[definition.name] = true
        listing:add({ text = definition.text, is_draft = true })
      end
    end
    listing:add({ text = comments.kernel(each, program.module.plans, section.schedule), owner = each })
    listing:add({ text = each.text, owner = each, is_draft = true })
  end
end

---@param program Program
---@param provenance { model_sha256: string, weights_sha256: string, version: string }
---@return Listing whose drafts are still to be formatted
function c_file.draft(program, provenance)
  local plan, listing = plan_of(program, provenance), Listing.new()
  local include = includer(plan)
  listing:add({ text = include("unit/opening") })
  for place, face in ipairs(faces.of(program)) do
    for index, entry in ipairs(face.module.entries) do
      plan.faces[place].entries[index].versions = calls.write(face, entry, listing)
    end
  end
  listing:add({ text = include("unit/vocabulary"), is_draft = true })
  for _, section in ipairs(plan.sections) do
    if plan.is_fleet then
      listing:add({ text = include("unit/section_start", section), is_draft = true })
    end
    add_kernels(program, section, listing)
    if plan.is_fleet then
      listing:add({ text = include("unit/section_end", section), is_draft = true })
    end
  end
  listing:add({ text = include("unit/machinery"), is_draft = true })
  listing:add({ text = include("unit/weights") })
  return listing
end

return c_file
