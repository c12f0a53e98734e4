-- Changes a command line, which has a word on each line. It mostly leaves the names of flags whole.

local mutate_text = require("mutators.text")
local pool = require("mutators.pool")
local schema = require("cli.schema")
local spellings = require("options.spellings")

local function new_flag()
  local declaration = pool.one_of(schema.settings)
  local examples = { pool.word(), tostring(pool.integer(0)), pool.word() .. "=" .. pool.word() }
  for example in spellings.help(declaration):gmatch("[%w_]+[%w_:,;=]*%w") do
    examples[#examples + 1] = example:find("[_:;=%d]") and example or nil
  end
  local flag = pool.one_of(declaration.spellings).flag
  return declaration.argument and ("%s\n%s\n"):format(flag, pool.one_of(examples)) or flag .. "\n"
end

---@param text string
---@return string
return function(text)
  local choice = math.random(6)
  if choice <= 2 then
    return text .. new_flag()
  elseif choice == 3 then
    return text .. (pool.donor():match("\n(%-.*)") or "")
  end
  local starts = {}
  for start in text:gmatch("\n%-[%w_-]+[=\n]()[^-]") do
    starts[#starts + 1] = start
  end
  if choice == 4 or #starts == 0 then
    return mutate_text(text)
  end
  local start = pool.one_of(starts)
  local value, rest = text:match("([^\n]*)(.*)", start)
  return text:sub(1, start - 1) .. mutate_text(value) .. rest
end
