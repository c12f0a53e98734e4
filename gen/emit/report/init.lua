-- report.html: the manifest for people, with the lines of C that each node became.
local applied_rules = require("emit.applied_rules")
local draw_graph = require("emit.report.graph")
local draw_memory = require("emit.report.memory")
local html = require("emit.html")
local json = require("base.json")
local list = require("base.list")
local symbols = require("emit.symbols")
local template = require("kernels.text.template")
local wording = require("base.wording")

local report = {}

local COLOURS = { float32 = "#cfe2fb", float16 = "#ffd9a0", bfloat16 = "#c5ecc9", float64 = "#ddd0f7" }
local OTHER_FLOAT_COLOUR, INTEGER_COLOUR = "#f9c9d9", "#e0e3e8"

---@param dtype string
---@return string
local function colour(dtype)
  return COLOURS[dtype] or dtype:find("float") and OTHER_FLOAT_COLOUR or INTEGER_COLOUR
end

---@param record SettingsRecord
---@return { given: table[], default: table[] }
local function setting_rows(record)
  local rows = { given = {}, default = {} }
  for _, name in ipairs(list.sorted_keys(record)) do
    local value, source = record[name].value, record[name].source
    local text = type(value) == "table" and json.encode(value):gsub("\n%s*", " ")
      or value == nil and ""
      or tostring(value)
    table.insert(rows[source == "default" and "default" or "given"], { name, text, source })
  end
  return rows
end

---@alias Excerpt { first: integer, last: integer, lines: string[] } lines of the C file, numbered, as HTML

---@param listing Listing
---@return table<KernelFunction|"calls", Excerpt> excerpts
---@return integer[] call_lines which become targets of links
local function excerpts_of(listing)
  local excerpts, call_lines = {}, {}
  for _, piece in ipairs(listing.pieces) do
    if piece.owner then
      local excerpt, number = excerpts[piece.owner] or { first = piece.line, lines = {} }, piece.line
      excerpts[piece.owner], call_lines[#call_lines + 1] = excerpt, piece.is_call and number or nil
      for line in html.escape(piece.text):gmatch("([^\n]*)\n") do
        local numbered = ("%6d  "):format(number) .. line
        local is_target = piece.is_call and number == piece.line
        table.insert(
          excerpt.lines,
          is_target and ('<span id="L%d">%s</span>'):format(number, numbered) or numbered
        )
        excerpt.last, number = line == "" and excerpt.last or number, number + 1
      end
    end
  end
  return excerpts, call_lines
end

---@param program Program
---@param excerpts table<KernelFunction|"calls", Excerpt>
---@return table<Node, Excerpt> of_kernel
---@return table<SourceNode, Excerpt[]> of_source the functions that compute each node
local function locate(program, excerpts)
  local of_kernel, of_source = {}, {}
  for _, each in ipairs(symbols.of(program).functions) do
    local excerpt = excerpts[each]
    local users = list.filter(each.users, function(user)
      return symbols.of(program).function_of[user] == each
    end)
    for _, user in ipairs(users) do
      of_kernel[user] = excerpt
      for _, source in ipairs(user.sources) do
        local known = of_source[source] or {}
        known[#known + 1] = known[#known] ~= excerpt and excerpt or nil
        of_source[source] = known
      end
    end
  end
  return of_kernel, of_source
end

---@param program Program
---@param manifest table
---@return table[] calls the manifest's kernels, with what only the program knows
local function call_rows(program, manifest)
  local rows = {}
  for _, gear in ipairs(program.module.entries) do
    for _, node in ipairs(program.schedule.sequences[gear].calls) do
      local kernel, repeats = manifest.kernels[#rows + 1], program.schedule.repeats[node]
      local label = kernel.name
        .. (gear.face and " of " .. gear.face or "")
        .. (gear.label == "" and "" or " for " .. gear.label)
      rows[#rows + 1] = { node = node, kernel = kernel, label = html.escape(label), repeats = repeats }
    end
  end
  return rows
end

---@param program Program
---@return { name: string, exact: boolean, calls: integer[] }[]
local function rewrite_rows(program)
  local calls_of = {}
  for index, call in ipairs(program.schedule.calls) do
    for _, rule in ipairs(applied_rules(program.schedule, call)) do
      list.append_at(calls_of, rule, index - 1)
    end
  end
  return list.map(list.sorted_keys(calls_of), function(rule)
    return { name = rule, exact = program.module.rules[rule].exact, calls = calls_of[rule] }
  end)
end

---@param program Program
---@return string[]
local function dtypes_shown(program)
  local is_shown = {}
  for _, node in ipairs(program.module.source_nodes) do
    is_shown[program.module.plans[node].dtype] = true
  end
  for _, buffer in ipairs(program.memory.buffers) do
    is_shown[buffer.tensor.dtype] = true
  end
  return list.sorted_keys(is_shown)
end

---Shows neither the tools nor the hashes of the outputs, so another compiler leaves the page as it is.
---@param program Program
---@param manifest table
---@param listing Listing of the finished NAME.c
---@return string
function report.render(program, manifest, listing)
  local excerpts, call_lines = excerpts_of(listing)
  local of_kernel, of_source = locate(program, excerpts)
  return template.expand("html/report.html", {
    escape = html.escape,
    wording = wording,
    colour = colour,
    name = program.settings.name,
    program = program,
    manifest = manifest,
    settings = setting_rows(manifest.settings),
    calls = call_rows(program, manifest),
    rewrites = rewrite_rows(program),
    dtypes = dtypes_shown(program),
    graph = draw_graph(program),
    plan = draw_memory(program),
    functions = list.pick(excerpts, symbols.of(program).functions),
    sequence = excerpts.calls,
    call_lines = call_lines,
    of_kernel = of_kernel,
    of_source = of_source,
  })
end

return report
