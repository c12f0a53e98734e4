-- Runs StyLua on Lua 5.4 files. conda-forge's StyLua parses only Lua 5.1, so each newer token is swapped for
-- a 5.1 stand-in of the same width, and put back afterwards. The result must compile to the same bytecode.
--
-- usage: lua5.4 tests/support/format_lua.lua check|fix FILE...   (with stylua on PATH)

local CONFIG = arg[0]:gsub("[^/]*$", "../../.stylua.toml", 1)

---StyLua keeps the parentheses around binary operations, so a stand-in's precedence only affects line breaks.
local BINARY_STAND_INS =
  { ["//"] = "..", ["<<"] = "..", [">>"] = "..", ["&"] = "*", ["|"] = "+", ["~"] = "+" }

---The keywords that an expression can follow.
local BEFORE_EXPRESSION = {}
for keyword in ("and elseif if in not or return until while"):gmatch("%a+") do
  BEFORE_EXPRESSION[keyword] = true
end

---Tried in order. A label, a goto and a name with an attribute each count as one token.
local PATTERNS =
  { "^::%s*[%w_]+%s*::", "^goto%s+[%w_]+", "^[%w_]+", "^%.%.%.?", "^[=~<>]=", "^//", "^<<", "^>>", "^." }

---@class Token
---@field text string
---@field first integer Its position in the source.

---@param source string
---@param first integer
---@return integer? last The end of the long bracket that opens at `first`, if one does.
local function long_bracket_end(source, first)
  local level = source:match("^%[(=*)%[", first)
  return level and select(2, source:find("]" .. level .. "]", first, true))
end

---@param source string
---@param first integer
---@return integer last The end of the token or comment that starts at `first`.
local function token_end(source, first)
  if source:find("^%-%-", first) then
    return long_bracket_end(source, first + 2) or source:match("^[^\r\n]*()", first) - 1
  end
  local quote = source:match("^[\"']", first)
  if quote then
    local last = first + 1
    while source:sub(last, last) ~= quote do
      assert(last < #source, "unfinished string")
      last = last + (source:sub(last, last) == "\\" and 2 or 1)
    end
    return last
  end
  if source:find("^%.?%d", first) then
    local exponent = source:find("^0[xX]", first) and "[pP]" or "[eE]"
    return (source:match("^[%w.]*" .. exponent .. "[+-]%d+()", first) or source:match("^[%w.]+()", first)) - 1
  end
  local last = long_bracket_end(source, first)
  for _, pattern in ipairs(PATTERNS) do
    last = last or select(2, source:find(pattern, first))
  end
  return assert(last)
end

---@param source string Valid Lua.
---@return Token[] tokens Without the comments.
local function lex(source)
  local tokens, declaring, previous = {}, false, ""
  local first = source:find("%S")
  while first do
    local last = token_end(source, first)
    local text = source:sub(first, last)
    if not text:find("^%-%-") then
      declaring = previous == "local" or declaring and (previous == "," or text == ",")
      text = declaring and source:match("^[%w_]+%s*<%s*%a+%s*>", first) or text
      tokens[#tokens + 1] = { text = text, first = first }
      previous = text
    end
    first = source:find("%S", first + #text)
  end
  return tokens
end

---@param text string A token.
---@param previous string The token before it.
---@return string? stand_in Nil if StyLua takes the token as it is.
---@return string? restored What replaces the stand-in afterwards.
local function stand_in_for(text, previous)
  local after_operand = previous:find("[%w_)%]}\"']$") or previous == "..." or previous:find("^%d")
  if text == "~" and (BEFORE_EXPRESSION[previous] or not after_operand) then
    return "#", text
  elseif BINARY_STAND_INS[text] then
    return BINARY_STAND_INS[text], text
  elseif text:find("^0[xX].*[.pP]") then
    return ("1"):rep(#text), text
  elseif text:find("^[%w_]+%s*<") then
    local declaration = ("%s <%s>"):format(text:match("([%w_]+)%s*<%s*(%a+)"))
    return ("_"):rep(#declaration), declaration
  elseif text:find("^::") or text:find("^goto%s") then
    local statement = text:gsub("%s+", text:find("^::") and "" or " ")
    return ("_"):rep(#statement - 2) .. "()", statement
  elseif text:find("^[\"']") and text:find("\\z%s*\n") then -- The only escape that StyLua rejects.
    return '"' .. text:sub(2, -2):gsub("[^\n]", "_"):gsub("_?\n", "\\\n") .. '"', text
  end
end

---@param text string A token.
---@return boolean # False for the punctuation that StyLua adds and removes.
local function keeps_its_place(text)
  return not text:find("^[(),;]")
end

---@param source string
---@param tokens Token[]
---@param replace fun(token: Token, previous: string): string?, integer? New text, and the length it covers.
---@return string
local function rewrite(source, tokens, replace)
  local pieces, position, previous = {}, 1, ""
  for _, token in ipairs(tokens) do
    if keeps_its_place(token.text) then
      local text, length = replace(token, previous)
      if text then
        pieces[#pieces + 1] = source:sub(position, token.first - 1) .. text
        position = token.first + length
      end
    end
    previous = token.text
  end
  return table.concat(pieces) .. source:sub(position)
end

---@param path string
---@param text string
local function write(path, text)
  local file <close> = assert(io.open(path, "wb"))
  assert(file:write(text))
  assert(file:flush())
end

---@param source string Lua 5.1.
---@return string
local function run_stylua(source)
  local input = os.tmpname()
  write(input, source)
  local command = ("stylua --config-path '%s' - <'%s'"):format(CONFIG:gsub("'", [['\'']]), input)
  local pipe = assert(io.popen(command))
  local formatted = pipe:read("a")
  local succeeded = pipe:close()
  os.remove(input)
  assert(succeeded, "StyLua failed")
  return formatted
end

---Even stripped bytecode holds the line numbers of functions, so this compiles the tokens joined by spaces.
---@param source string
---@return string
local function bytecode(source)
  assert(load(source, "=formatted", "t"))
  local texts = {}
  for index, token in ipairs(lex(source)) do
    texts[index] = token.text:find("^[\"'[].") and token.text or token.text:gsub("%s+", " ")
  end
  return string.dump(assert(load(table.concat(texts, " "))), true)
end

---@param source string
---@return string
local function format(source)
  assert(load(source, "=syntax error", "t"))
  local swaps, count = {}, 0
  local formatted = run_stylua(rewrite(source, lex(source), function(token, previous)
    count = count + 1
    local stand_in, restored = stand_in_for(token.text, previous)
    if not stand_in then
      return nil
    end
    swaps[count] = { text = restored, length = #stand_in }
    -- The dots must not run into a neighbour, as they would in `1//2`.
    local touches = stand_in == ".." and source:sub(token.first - 1, token.first + 2):find("[%w.]")
    return touches and " .. " or stand_in, #token.text
  end))

  count = 0
  formatted = rewrite(formatted, lex(formatted), function()
    count = count + 1
    local swap = swaps[count] or {}
    return swap.text, swap.length
  end)
  assert(bytecode(formatted) == bytecode(source), "formatting would change the meaning")
  return formatted
end

---@param mode "check"|"fix"
---@param path string
local function process(mode, path)
  local file <close> = assert(io.open(path, "rb"))
  local source = assert(file:read("a"))
  local formatted = format(source)
  if formatted ~= source then
    assert(mode == "fix", "not formatted: run tests/lint --fix")
    write(path, formatted)
  end
end

if arg[1] ~= "check" and arg[1] ~= "fix" or not arg[2] then
  io.stderr:write("usage: lua5.4 tests/support/format_lua.lua check|fix FILE...\n")
  os.exit(2)
end

local clean = true
for _, path in ipairs({ table.unpack(arg, 2) }) do
  local succeeded, problem = pcall(process, arg[1], path)
  if not succeeded then
    -- Drops this script's own position, which assert puts first.
    io.stderr:write(path, ": ", (tostring(problem):gsub("^.-format_lua%.lua:%d+: ", "")), "\n")
    clean = false
  end
end
os.exit(clean)
