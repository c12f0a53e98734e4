-- runtime/binding.c: describes the model to the runtime, which is the same for every model.
local Kernel = require("kernels.kernel")
local S = require("ir.size")
local SizeWriter = require("emit.sizes")
local bands = require("kernels.bands")
local c = require("kernels.text.c")
local errors = require("base.errors")
local faces = require("emit.faces")
local interface = require("emit.interface")
local list = require("base.list")
local narrow_floats = require("emit.narrow_floats")
local palette = require("emit.palette")
local states = require("emit.states")
local symbols = require("emit.symbols")
local template = require("kernels.text.template")

local binding = {}

local LONGEST_TEST = 120 -- that a message spells out

---@param schedule Schedule
---@param node Node
---@return { factor: number, size: Size }[] terms whose sum is its floating-point operations
local function flops_of(schedule, node)
  local kernel = schedule.kernels[node]
  if kernel.macs == 0 then
    return {}
  elseif not kernel.parts then
    return { { factor = 2 * kernel.macs / S.high(Kernel.work_of(node)), size = Kernel.work_of(node) } }
  end
  return list.flat_map(kernel.parts, function(part)
    return list.map(flops_of(schedule, part), function(term)
      return { factor = term.factor, size = bands.in_all(node, term.size) }
    end)
  end)
end

---@param program Program
---@param api Interface
---@return string[] C for each call's operations in a run; -1 where the data decides them
---@return string[] locals that it needs
local function flops_texts(program, api)
  local names, sizes = symbols.of(program), {}
  local own_calls = list.flat_map(program.module.entries, function(entry)
    return program.schedule.sequences[entry].calls
  end)
  local sums = list.map(own_calls, function(node)
    local terms = flops_of(program.schedule, node)
    local are_given = list.all(S.symbols(list.field(terms, "size")), function(symbol)
      return names.sizes[symbol] ~= nil
    end)
    list.extend(sizes, are_given and list.field(terms, "size") or {})
    return are_given and terms
  end)
  local formulas, locals = SizeWriter.formulas(sizes, names, api)
  return list.map(sums, function(terms)
    local products = list.map(terms or {}, function(term)
      return ("%.17g * (double)(%s)"):format(term.factor, formulas[list.index_of(sizes, term.size)])
    end)
    return products[1] and table.concat(products, " + ") or terms and "0" or "-1"
  end),
    locals
end

---@param program Program
---@param api Interface
---@return { gear: integer, test: string, text: string }[] what the nodes ask of the caller's sizes
---@return string[] locals that the tests need
local function needs_of(program, api)
  local needs = list.flat_map(program.module.entries, function(entry, gear)
    return list.collect(entry.nodes, function(node)
      local is_told = node.status == "SHAPE_MISMATCH" and node.holds and node.sources[1]
      return is_told and not S.has_extent({ node.holds }) and { gear = gear - 1, node = node } or nil
    end)
  end)
  local holds = list.field(list.field(needs, "node"), "holds")
  local tests, locals = SizeWriter.formulas(holds, symbols.of(program), api, true)
  for place, need in ipairs(needs) do
    local test, source = tests[place], need.node.sources[1]
    local is_readable = test:find("%a") and #test <= LONGEST_TEST and not test:find("%f[%w_]size_%d")
    local reason = is_readable and ", which needs " .. test:gsub("(%u+)%(", { LEAST = "min(", MOST = "max(" })
    need.test, need.text = test, ("node %s (%s)%s"):format(errors.quote(source.name), source.op, reason or "")
  end
  return needs, locals
end

---@param program Program a face
---@param place integer among them
---@param hashes { source_sha256: string, weights_sha256: string }
---@return string
local function render_face(program, place, hashes)
  local api, next_face = interface.of(program), faces.of(program.whole or program)[place + 1]
  local flops, locals = flops_texts(program, api)
  local needs, locals_of_needs = needs_of(program, api)
  local text = template.expand("unit/bound_face.c", {
    c = c,
    name = program.settings.name,
    stem = faces.stem(program),
    own = faces.suffix(program.module.name),
    is_first = place == 1,
    next_entry = next_face and "&model" .. faces.suffix(next_face.module.name) or "NULL",
    program = program,
    api = api,
    palette = palette,
    flops = flops,
    locals = locals,
    needs = needs,
    locals_of_needs = locals_of_needs,
    largest = list.index_of(program.module.entries, program.module.main) - 1,
    first_kernels = list.field(list.pick(program.schedule.sequences, program.module.entries), "first_call"),
    hashes = hashes,
  })
  return place == 1 and text:sub(1, -2) or text
end

---@param program Program
---@param hashes { source_sha256: string, weights_sha256: string }
---@return string
function binding.render(program, hashes)
  return template.expand("unit/binding.c", {
    c = c,
    name = program.settings.name,
    program = program,
    faces = list.reversed(list.map(faces.of(program), function(face, place)
      return render_face(face, place, hashes)
    end)),
    label = symbols.label,
    state_bytes = states.bytes,
    narrow_floats = narrow_floats.render(program.module),
  })
end

return binding
