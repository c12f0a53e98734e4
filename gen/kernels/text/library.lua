-- The prelude's helpers, as the project wrote them. Of all that it is given, a file gets those that it needs.
local list = require("base.list")
local vector_groups = require("kernels.text.vector_groups")

---@class Definition
---@field name string
---@field text string with the comment above it
---@field comment string that, or nothing
---@field prototype string? of a function of several lines
---@field words string[] the names in it
---@field is_portable boolean it is written against the vocabulary, and is no part of it

---@class Library
---@field definitions table<string, Definition>
local Library = {}
Library.__index = Library

---@param text string
---@return Definition[]
local function parse(text)
  local definitions, pending = {}, ""
  for line in text:gmatch("([^\n]*)\n") do
    pending = pending .. line .. "\n"
    local code = not line:find("^%s") and pending:gsub("/%*.-%*/", ""):match("^%s*(.*)") or "{"
    local last = code:match("^%a.*(%S)")
    if (last == ";" or last == "}") and not code:gsub("%b{}", ""):find("{", 1, true) then
      local type_name, words = code:find("^typedef") and code:match("([%w_]+);%s*$"), {}
      for word in code:gmatch("[%a_][%w_]*") do
        words[#words + 1] = word
      end
      definitions[#definitions + 1] = {
        name = type_name or code:match("%f[%w_]([%w_]+)%("),
        text = pending:sub(1, -2),
        comment = pending:match("^/%*.-%*/\n") or "",
        prototype = not type_name and code:find("\n.") and code:match("^(.-)%s*{") or nil,
        words = words,
      }
      pending = ""
    elseif line == "" and code == "" then
      pending = ""
    end
  end
  return definitions
end

---@param texts string[] typedefs and functions, whose first and last lines start in the first column. The
---first text is the target's, and the first definition of a name stands, so it can replace a portable one
---@param meanings string? more definitions, which only lend their comments to those that have none
---@return Library
function Library.new(texts, meanings)
  local definitions = {}
  for place, text in ipairs(texts) do
    for _, definition in ipairs(parse(text)) do
      definition.is_portable = place > 1
      definitions[definition.name] = definitions[definition.name] or definition
    end
  end
  for _, meant in ipairs(parse(meanings or "")) do
    local own = definitions[meant.name]
    if own and own.comment == "" then
      own.comment, own.text = meant.comment, meant.comment .. own.text
    end
  end
  return setmetatable({ definitions = definitions }, Library)
end

---@param name string
---@return Definition?
function Library:find(name)
  local derived = not self.definitions[name] and vector_groups.derive(name, self.definitions)
  if derived then
    self.definitions[name] = parse(derived)[1]
  end
  return self.definitions[name]
end

-- Their results are defined to the bit, so they are inside the promise of the same bits everywhere.
local EXACT = "fma sqrt fabs floor ceil rint fmod inf nan expect prefetch"
  .. " memcpy memmove memset clzll ctzll popcountll"
local is_exact = {}
for name in EXACT:gmatch("%S+") do
  is_exact[name], is_exact[name .. "f"] = true, true
end

---@param kernels { words: table<string, any>, definitions: KernelDefinition[] }[]
---@return Definition[] needed by the kernels, each after those that it needs
---@return string[] inexact the functions of libm that they reach, whose last bit may differ between systems
function Library:needed_by(kernels)
  local asked, needed, inexact, seen = {}, {}, {}, {}
  for _, kernel in ipairs(kernels) do
    for _, asker in ipairs(list.join({ kernel }, kernel.definitions)) do
      for word in pairs(asker.words) do
        asked[word] = (self:find(word) or word:find("^__builtin_")) and true or nil
      end
    end
  end
  local function visit(words)
    for _, word in ipairs(words) do
      local definition, builtin = self:find(word), word:match("^__builtin_(.*)")
      if builtin and not is_exact[builtin] then
        inexact[builtin] = true
      elseif definition and not seen[word] then
        seen[word] = true
        visit(definition.words)
        needed[#needed + 1] = definition
      end
    end
  end
  visit(list.sorted_keys(asked))
  return needed, list.sorted_keys(inexact)
end

return Library
