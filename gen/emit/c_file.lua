-- NAME.c, in the order of its sections: provenance, the memory map, the calls, the vocabulary, the kernels,
-- the prelude, the platform, the entry and the weights. The templates in unit/ and platform/ have the text.
local Listing = require("emit.listing")
local S = require("ir.size")
local c = require("kernels.text.c")
local calls = require("emit.calls")
local comments = require("emit.comments")
local dtypes = require("ir.dtypes")
local interface = require("emit.interface")
local list = require("base.list")
local prelude = require("emit.prelude")
local signatures = require("emit.signatures")
local symbols = require("emit.symbols")
local targets = require("targets")
local template = require("kernels.text.template")
local tensor = require("ir.tensor")
local weights = require("emit.weights")

local c_file = {}

---@param program Program
---@param entry Entry
---@param api Interface
---@return table the C with which a run chooses the entry, and tests that its arguments lie apart
local function checks_of(program, entry, api)
  local names, suffix, needs_sizes = symbols.of(program), symbols.suffix(entry), false
  local spans = { ("{run->locks, ARENA_START + %d}"):format(program.memory.state_start) }
  local function add(ports, first)
    for index, port in ipairs(ports) do
      local owner, bytes = port.view.tensor, nil
      if not port.view:is_contiguous() then
        bytes = "(size_t)((height - 1) * stride + 3 * width)"
      elseif list.common(S.symbols(port.view.shape), entry.symbols)[1] then
        bytes, needs_sizes = ("room_of(&tensors%s[%d], sizes)"):format(suffix, first + index - 1), true
      end
      bytes = bytes or tensor.bytes(owner)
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
    spans = spans,
    written = written,
    needs_sizes = needs_sizes,
    sizes = list.map(api.sizes, function(name, place)
      return entry.sizes[place] or ("(size_t)" .. name)
    end),
    test = table.concat(tests, " && "),
    test_of_sizes = table.concat(tests_of_sizes, " && "),
  }
end

---@param program Program
---@param api Interface
---@return table[] entries
---@return table[] weights
local function entries_and_weights(program, api)
  local names, describe = symbols.of(program).tensors, comments.tensors(program)
  local function place_of(placed)
    local subject = placed.tensor
    local life = placed.first and ("; %d calls"):format(placed.last - placed.first + 1)
    local type, comment = dtypes[subject.dtype].c, describe(subject, life or "")
    return { name = names[subject], type = type, comment = comment, offset = placed.offset, tensor = subject }
  end
  local entries = list.map(program.module.entries, function(entry, index)
    return list.changed(checks_of(program, entry, api), {
      label = entry.label,
      suffix = symbols.suffix(entry),
      buffers = list.map(program.memory.entries[index].buffers, place_of),
    })
  end)
  return entries,
    list.map(program.weights.entries, function(placed)
      local weight = place_of(placed)
      weight.literals = program.weights.mode == "inline" and weights.literals(placed.tensor)
      return weight
    end)
end

---@param program Program
---@return table[] the functions through which an entry calls its kernels
local function callers_of(program)
  local called = list.unique(list.map(program.schedule.calls, function(node)
    return symbols.of(program).function_of[node]
  end))
  return list.map(called, function(each)
    local fields = list.join(each.kernel.operands, each.kernel.sizes)
    local operands = symbols.declarations(fields)
    local declarations = list.join({ "struct run *run", "enum sharing sharing", "size_t tasks" }, operands)
    return {
      name = each.caller,
      kernel = each.name,
      prototype = calls.head(each.caller, declarations, ";"),
      declarations = declarations,
      fields = list.map(fields, function(operand)
        return (".%s = %s"):format(operand.name, operand.name)
      end),
    }
  end)
end

---@param program Program
---@param provenance { model_sha256: string, weights_sha256: string, version: string }
---@return table<string, any> what the templates read
local function plan_of(program, provenance)
  local names, settings, target = symbols.of(program), program.settings, program.schedule.target
  local features = target.features(settings.fma)
  local api = interface.of(program)
  local plan = {
    name = settings.name,
    provenance = provenance,
    target = target,
    includes = select(2, targets.prelude(target.name)) or false,
    memory = program.memory,
    features = features[1] and program.schedule.calls[1] and table.concat(features, ",") or false,
    checked_features = list.without(features, { "f16c" }), -- not every compiler can ask, and AVX2 implies it
    emulates_fma = target.name == "generic" and not features[1],
    has_checks = list.find_by(program.module:nodes(), "kind", "check") ~= nil,
    frame = settings.image and names.inputs[1].name or false,
    states = names.states,
    draws = names.tensors[tensor.draws] or false,
    ports = list.map(list.join(names.inputs, names.outputs), comments.port),
    api = api,
    tables = signatures(program, api),
    declarations = symbols.declarations(names.of_entry),
    arguments = list.names(list.slice(names.of_entry, 2)),
    converted = list.map(list.slice(names.of_entry, 2), function(parameter)
      return (parameter.is_size and "(ptrdiff_t)" or "") .. parameter.name
    end),
    callers = callers_of(program),
    prelude = prelude.of(program),
    own_workspace = program.memory.is_mapped and "own_workspace()" or "static_workspace",
    file = weights.file(program),
    labels = list.map(api.labels, c.string),
  }
  plan.entries, plan.weights = entries_and_weights(program, api)
  return plan
end

---@param program Program
---@param provenance { model_sha256: string, weights_sha256: string, version: string }
---@return Listing whose drafts are still to be formatted
function c_file.draft(program, provenance)
  local plan, listing, is_defined = plan_of(program, provenance), Listing.new(), {}
  function plan.include(name)
    return template.expand(name .. ".c", plan)
  end
  listing:add({ text = plan.include("unit/opening") })
  for _, entry in ipairs(program.module.entries) do
    calls.write(program, entry, listing)
  end
  listing:add({ text = plan.include("unit/vocabulary"), is_draft = true })
  for _, each in ipairs(symbols.of(program).functions) do
    for _, definition in ipairs(each.kernel.definitions) do
      if not is_defined[definition.name] then
        is_defined[definition.name] = true
        listing:add({ text = definition.text, is_draft = true })
      end
    end
    listing:add({ text = comments.kernel(each, program.module.plans), owner = each })
    listing:add({ text = each.text, owner = each, is_draft = true })
  end
  listing:add({ text = plan.include("unit/machinery"), is_draft = true })
  listing:add({ text = plan.include("unit/weights") })
  return listing
end

return c_file
