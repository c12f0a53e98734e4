-- The command line's grammar and help, made from the commands and the settings' declarations.

local argparse = require("argparse")
local errors = require("base.errors")
local home = require("options.home")
local host = require("host")
local list = require("base.list")
local parsers = require("options.parsers")
local print_result = require("cli.print_result")
local schema = require("cli.schema")
local spellings = require("options.spellings")

local arguments = {}

---@class Command
---@field name string
---@field summary string
---@field examples string[]
---@field model_is_optional boolean?
---@field operands string[][]? the name and the help of each, for a command that takes no MODEL
---@field run fun(settings: Settings, record: SettingsRecord): table gives the result that `--json` prints
---@field describe fun(result: table): string the result for people
---@field status? fun(result: table): integer the exit status; by default 1 if `passed` is false

local HELP_WIDTH, HELP_MARGIN = 100, 28
local MODEL = { "MODEL", "An .onnx or .tflite file, or a .json model description." }

---@param examples string[]
---@return string
local function examples_text(examples)
  return "Examples:\n   " .. table.concat(examples, "\n   ")
end

---argparse's own would print the text, and not notice that it was lost.
---@param grammar table argparse's parser, or one of its commands
---@param answers string[] takes the text
local function add_help(grammar, answers)
  grammar:add_help({
    action = function()
      table.insert(answers, grammar:get_help())
    end,
  })
end

---@param parser table argparse's
---@param command Command
---@param words string[]
---@param uses Use[] takes each use of a flag
---@return table grammar
local function add_command(parser, command, words, uses)
  local grammar = parser:command(command.name, command.summary, examples_text(command.examples))
  grammar:target("has_command") -- by default its name, which a setting may have too
  local names = list.map(command.operands or { MODEL }, function(operand)
    grammar:argument(operand[1], operand[2]):args(command.operands and 1 or "?")
    return command.model_is_optional and "[" .. operand[1] .. "]" or operand[1]
  end)
  grammar:argument("surplus"):args("*"):hidden(true) -- argparse's own error would not name the word
  grammar:usage(("Usage: ingot %s %s [options]"):format(command.name, table.concat(names, " ")))
  -- Declaring every command's options would take as long as compiling a small model.
  for _, setting in ipairs(list.index_of(words, command.name) and schema.settings or {}) do
    for index, spelling in ipairs(setting.spellings) do
      local option = setting.argument and grammar:option(spelling.flag):argname(setting.argument)
        or grammar:flag(spelling.flag)
      local help = spellings.help(setting) .. (setting.repeats and " May be repeated." or "")
      option:count("*"):description(help):action(function(_, _, text)
        table.insert(uses, { spelling = spelling, text = not setting.argument or text })
      end)
      -- Known to every command, so that the error can say which one takes it.
      option:hidden(index > 1 or not schema.applies(setting, command.name))
    end
  end
  return grammar
end

---@param commands Command[]
---@param words string[]
---@param answers string[] takes the help or the version
---@param uses Use[]
---@return table parser argparse's
local function make_parser(commands, words, answers, uses)
  local examples = list.field(list.field(commands, "examples"), 1)
  local parser =
    argparse("ingot", "Compiles an ONNX or TFLite model into one C file and a standalone binary.")
  add_help(parser, answers)
  parser:usage("Usage: ingot COMMAND MODEL [options]"):command_target("command")
  parser:epilog(examples_text(examples) .. "\n\n`ingot COMMAND --help` lists a command's options.")
  parser:help_max_width(HELP_WIDTH):help_description_margin(HELP_MARGIN)
  parser:flag("--version", "Show ingot's version and exit."):action(function()
    table.insert(answers, "ingot " .. host.version)
  end)
  for _, command in ipairs(commands) do
    add_help(add_command(parser, command, words, uses), answers)
  end
  return parser
end

---Makes `-` and `_` in a flag's name the same, and joins each flag to its value, which argparse would
---otherwise take for a flag in `--cflags -O3`.
---@param words string[]
---@return string[]
local function normalised(words)
  local by_flag = {}
  for _, setting in ipairs(schema.settings) do
    for _, spelling in ipairs(setting.spellings) do
      by_flag[spelling.flag] = setting
    end
  end
  local result, i = {}, 1
  while words[i] and words[i] ~= "--" do
    local word = words[i]:gsub("^%-%-([^=]+)", function(name)
      return "--" .. name:gsub("%-", "_")
    end)
    local setting, following = by_flag[word] or {}, words[i + 1]
    if setting.is_bare and not pcall(parsers.boolean, following or "") then
      word = word .. "=true"
    elseif setting.argument and word:find("^%-%-") and following and not by_flag[following] then
      word, i = word .. "=" .. following, i + 1
    end
    result[#result + 1], i = word:gsub("^(%-%a)=", "%1"), i + 1
  end
  return table.move(words, i, #words, #result + 1, result)
end

---@param setting Setting
---@param text string
---@return string
local function with_home(setting, text)
  local name, rest = text:match("^([^=]+)=(.*)$")
  local varied = name and setting.name == "vary" and schema:setting_spelled(name)
  return varied and name .. "=" .. with_home(varied.declaration, rest)
    or parsers.change_path(setting, text, home.expand)
end

---@param uses Use[]
---@param command string
---@return GivenSettings
local function given_by(uses, command)
  local given = {}
  for _, use in ipairs(uses) do
    local flag, setting = use.spelling.flag, use.spelling.declaration
    if not schema.applies(setting, command) then
      local takers = setting.only and table.concat(setting.only, "`, `"):gsub("(.*), ", "%1 and ")
      errors.input(
        takers and "%s concerns only `ingot %s`; drop it" or "%s does not concern `ingot %s`; drop it",
        flag,
        takers or command
      )
    elseif setting.argument then
      use.text = errors.within(flag, with_home, setting, use.text)
      given[setting.name] = list.join(given[setting.name] or {}, { use.spelling.of and use or use.text })
    else
      given[setting.name] = true
    end
  end
  return given
end

---Prints the help or the version and exits, if the words ask for one.
---@param commands Command[]
---@param words string[]
---@return Command
---@return string? model absent if --model gives it
---@return GivenSettings
---@return string[]? operands of a command that takes no MODEL
function arguments.parse(commands, words)
  local answers, uses = {}, {}
  local is_valid, parsed = make_parser(commands, words, answers, uses):pparse(normalised(words))
  if answers[1] then
    print_result(answers[1] .. "\n")
    os.exit(0)
  end
  local command = list.named(commands, is_valid and parsed.command or words[1])
  if not is_valid then
    errors.input("%s\nSee `ingot %s--help`.", parsed, command and command.name .. " " or "")
  end
  ---@cast command Command
  if parsed.surplus[1] then
    local surplus = "too many arguments: %s is neither a flag nor a flag's value\nSee `ingot %s --help`."
    errors.input(surplus, errors.quote(parsed.surplus[1]), command.name)
  end
  local given = given_by(uses, command.name)
  if not (parsed.MODEL or given.model or command.model_is_optional or command.operands) then
    errors.input("missing argument 'MODEL'\nSee `ingot %s --help`.", command.name)
  elseif parsed.MODEL and given.model then
    errors.input("%s and --model both name the model; keep one", errors.quote(parsed.MODEL))
  end
  local operands = command.operands
    and list.map(command.operands, function(operand)
      return home.expand(parsed[operand[1]])
    end)
  return command, parsed.MODEL and home.expand(parsed.MODEL), given, operands
end

return arguments
