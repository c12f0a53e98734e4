-- Reads the files of --node_dtypes and --keep_dtype, which have one rule a line.

local errors = require("base.errors")
local list = require("base.list")
local parsers = require("options.parsers")
local plain_dtype = require("options.aliases.dtype_names")
local wording = require("base.wording")

local node_rules = {}

local FORM = "write NODE::InputDtype:float16,OutputDtype:float16, or OpType::TYPE: in place of NODE::"

---@param file UserFile
---@param parse_line fun(line: UserLine, text: string): NodeRule
---@return NodeRule[]
local function parse_lines(file, parse_line)
  local rules = {}
  for number, whole in ipairs(list.matches(file.text .. "\n", "([^\n]*)\n")) do
    -- A '#' inside a word is part of a node's name.
    local line, text = file:at(number), parsers.trimmed((" " .. whole):gsub("%s#.*", ""))
    if text ~= "" then
      rules[#rules + 1] = parse_line(line, line:require_utf8(text))
    end
  end
  if #rules == 0 then
    errors.notice("%s has no rules, so it changes nothing", errors.plain(file.path))
  end
  return rules
end

---@param line UserLine
---@param text string "NODE" or "OpType::TYPE"
---@return NodeRule
local function parse_subject(line, text)
  local after_prefix = text:lower():match("^optype%s*::?%s*()")
  local name = text:sub(after_prefix or 1)
  if name == "" then
    line:fail("the rule names no %s", after_prefix and "operator; write OpType::TYPE" or "node; " .. FORM)
  end
  return { text = name, place = line:short_place(), is_type = after_prefix ~= nil }
end

---@param line UserLine
---@param text string "float16,,float32"
---@param known string[]
---@return (string|false)[]
local function parse_slots(line, text, known)
  local slots = {}
  for i, name in ipairs(parsers.slots(text)) do
    slots[i] = name ~= "" and plain_dtype(name)
    if name:find(":") then
      line:fail("%q is neither a type nor InputDtype: or OutputDtype:; %s", name, FORM)
    elseif slots[i] and not list.index_of(known, slots[i]) then
      line:fail("%q is not a type%s", name, wording.choices(name, known))
    end
  end
  -- A comma at the end only leads on to the other half.
  while slots[#slots] == false do
    slots[#slots] = nil
  end
  return slots
end

---@param text string
---@return {side: "inputs"|"outputs", label: string, from: integer, to: integer}[] halves where each label is
local function find_halves(text)
  local halves = {}
  for side, label in pairs({ inputs = "InputDtype", outputs = "OutputDtype" }) do
    for from, to in text:lower():gmatch("()" .. label:lower() .. "%s*::?()") do
      halves[#halves + 1] = { side = side, label = label, from = from, to = to }
    end
  end
  list.sort_by(halves, "from")
  return halves
end

---@param line UserLine
---@param text string
---@param known string[]
---@return NodeRule
local function parse_customized_line(line, text, known)
  local halves = find_halves(text)
  if #halves == 0 then
    line:fail("%q has no InputDtype: or OutputDtype:; %s", text, FORM)
  end
  local head = parsers.trimmed(text:sub(1, halves[1].from - 1))
  local subject, colons = head:gsub("::?$", "")
  if colons == 0 and head ~= "" then
    line:fail("%q is not a name and '::' before %s; %s", head, halves[1].label, FORM)
  end
  local rule = parse_subject(line, subject:lower() == "optype" and head or parsers.trimmed(subject))
  for i, half in ipairs(halves) do
    if rule[half.side] then
      line:fail("%s is given twice; write one rule a line", half.label)
    end
    rule[half.side] = parse_slots(line, text:sub(half.to, halves[i + 1] and halves[i + 1].from - 1), known)
  end
  if #(rule.inputs or {}) + #(rule.outputs or {}) == 0 then
    line:fail("the rule gives no type; %s", FORM)
  end
  return rule
end

---@param line UserLine
---@param text string
---@return NodeRule
local function parse_kept_line(line, text)
  if #find_halves(text) > 0 then
    line:fail("this line gives types; leave only the name, or pass the file to --node_dtypes")
  end
  return parse_subject(line, text)
end

---@param file UserFile
---@param known string[] ingot's dtypes
---@return NodeRule[]
function node_rules.parse_customized(file, known)
  return parse_lines(file, function(line, text)
    return parse_customized_line(line, text, known)
  end)
end

---@param file UserFile
---@return NodeRule[]
function node_rules.parse_kept(file)
  return parse_lines(file, parse_kept_line)
end

return node_rules
