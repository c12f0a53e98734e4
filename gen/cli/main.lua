-- The program: runs one command, prints its result, and turns an error into an exit status.

local errors = require("base.errors")
local json = require("base.json")
local list = require("base.list")
local process = require("host.process")

local FAILED, SYSTEM_FAILED, BUG = 1, 3, 70

---@param words string[]
---@return integer status
local function run(words)
  -- Loaded here, so that a fault in any script is reported like every other bug.
  local commands = {
    require("cli.build"),
    require("cli.inspect"),
    require("cli.verify"),
    require("cli.tune"),
    require("cli.ab"),
    require("cli.knobs"),
    require("cli.reproduce"),
    require("cli.diff"),
  }
  local command, model, given, operands = require("cli.arguments").parse(commands, words)
  local resolver, schema = require("options.settings"), require("cli.schema")
  local settings, record
  if operands then
    settings, record = resolver.without_model(schema, command.name, operands, given), {}
  else
    settings, record = resolver.resolve(schema, command.name, model, given)
  end
  require("base.log").settings(settings, record)
  local result = command.run(settings, record)
  local print_result = require("cli.print_result")
  print_result(settings.json and json.encode(result) or errors.printable(command.describe(result)))
  return command.status and command.status(result) or result.passed == false and FAILED or 0
end

---@param failure any what a command raised
---@return UserError
local function classify(failure)
  if errors.is(failure) then
    return failure
  elseif failure:match("^[^\n]*"):find("not enough memory$") then
    local message = "out of memory; a build needs about three times the model's size"
    return { status = SYSTEM_FAILED, message = message }
  end
  return { status = BUG, message = "this is a bug in ingot; please report it with the model\n" .. failure }
end

---@param words string[] the command line, without the program
---@return integer status
return function(words)
  process.catch_signals()
  local succeeded, outcome = xpcall(run, errors.trace, words)
  if succeeded then
    return outcome
  end
  local failure = classify(outcome)
  errors.report("error", failure.message)
  -- Looked for in the words, because parsing them may be what failed.
  if list.index_of(words, "--json") then
    io.stdout:write(json.encode({ error = failure }))
  end
  return failure.status
end
