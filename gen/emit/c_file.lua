-- NAME.c: provenance, the memory map, the prelude, the weights, the kernels and the entry function.
local c = require("kernels.text.c")
local entry = require("emit.entry")
local list = require("base.list")
local prelude = require("emit.prelude")
local symbols = require("emit.symbols")
local template = require("kernels.text.template")
local tidy = require("kernels.text.tidy")
local weights = require("emit.weights")

local c_file = {}

local ARRAYS_MARK = "/* The weight arrays go here. */"

---@param source View
---@return string
local function describe_view(source)
  return source.dtype .. list.show(source.shape)
end

---@param node Node
---@return string
local function describe_work(node)
  if node.kind == "loop" then
    local count = #node.space.shape > 0 and list.show(node.space.shape) .. " " or ""
    return ("%sbands, each through %d kernels"):format(count, #node.body)
  end
  local parts = { node.kind .. (node.combine and " (" .. node.combine .. ")" or "") }
  parts[#parts + 1] = node.input and "of " .. describe_view(node.input)
    or node.shape and "of " .. list.show(node.shape)
  parts[#parts + 1] = node.weights and "by " .. describe_view(node.weights)
  parts[#parts + 1] = "into " .. describe_view(node.output)
  local text = table.concat(parts, " ")
  for _, field in ipairs(node.geometry and { "kernel", "strides", "dilations", "pads" } or {}) do
    text = ("%s, %s %s"):format(text, field, list.show(node.geometry[field]))
  end
  return text
end

---@param node Node
---@param plans table<SourceNode, NodePlan>
---@return string
local function describe_user(node, plans)
  local last_said
  local names = list.map(node.sources, function(source)
    local plan = plans[source]
    local said = (", %s: %s"):format(plan.dtype, c.comment_text(plan.reason))
    local news = said ~= last_said and said or ""
    last_said = said
    return ("%s (%s%s)"):format(c.comment_text(source.name), c.comment_text(source.op), news)
  end)
  local text = #names > 0 and table.concat(names, ", ")
    or "the copy to " .. c.comment_text(symbols.label(node))
  return text .. ((node.rules or {})[1] and "; rules: " .. table.concat(node.rules, ", ") or "")
end

---@param each KernelFunction
---@param plans table<SourceNode, NodePlan>
---@return string
local function commented(each, plans)
  local kernel = each.kernel
  local lines = { "- Work: " .. describe_work(each.users[1]) .. "." }
  lines[#lines + 1] = kernel.method and "- Method: " .. kernel.method .. "."
  lines[#lines + 1] = kernel.obstacle and "- Scalar tier: " .. kernel.obstacle.reason .. "."
  local users = list.map(each.users, function(user)
    return describe_user(user, plans)
  end)
  for _, user in ipairs(list.unique(users)) do
    lines[#lines + 1] = "- For " .. user .. "."
  end
  return ("/*\n * %s\n */\n\n%s"):format(table.concat(lines, "\n * "), kernel.text)
end

---@param program Program
---@param provenance { model_sha256: string, weights_sha256: string, version: string }
---@return string
function c_file.render(program, provenance)
  local names, most_operands = symbols.of(program), 1
  for _, each in ipairs(names.functions) do
    most_operands = math.max(most_operands, #each.kernel.operands)
  end
  local kernels = table.concat(
    list.map(names.functions, function(each)
      return commented(each, program.module.plans)
    end),
    "\n"
  )
  local parameters = list.slice(names.parameters)
  for _, state in ipairs(names.states) do
    list.extend(parameters, { state.input, state.output })
  end
  local arguments = list.names(parameters)
  local declarations =
    list.join({ "struct run *run", "unsigned char *arena" }, symbols.declarations(parameters))
  local sequences = list.map(program.module.entries, function(gear)
    local sequence = "\nstatic void run_model%s(%s) {\n%s\n}\n"
    return tidy(
      sequence:format(symbols.suffix(gear), table.concat(declarations, ", "), entry.body(program, gear))
    )
  end)
  return template.expand("unit/model.c", {
    c = c,
    name = program.settings.name,
    program = program,
    provenance = provenance,
    features = program.schedule.target.features(program.settings.fma),
    names = names.tensors,
    arrays_mark = ARRAYS_MARK,
    stamp = program.weights.mode == "incbin" and program.weights.stamp or false,
    prelude = prelude.text(program, kernels),
    kernels = kernels,
    most_operands = most_operands,
    api = symbols.api(program),
    arguments = arguments,
    sequence = table.concat(sequences),
    gears = program.module.entries,
    suffix = symbols.suffix,
    states = names.states,
  })
end

---Inline weights go in after formatting, because clang-format is slow on them even where it is switched off.
---@param program Program
---@param formatted string
---@return string
function c_file.with_arrays(program, formatted)
  local first, last = formatted:find("\n" .. ARRAYS_MARK, 1, true)
  if not first then
    return formatted
  end
  local names = symbols.of(program).tensors
  local arrays = list.map(program.weights.entries, function(each)
    return weights.array(each.tensor, names[each.tensor])
  end)
  return formatted:sub(1, first) .. table.concat(arrays, "\n") .. formatted:sub(last + 1)
end

return c_file
