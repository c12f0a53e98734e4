-- Finds the kernels and their calls in the finished C, and numbers their lines for the report.
local html = require("emit.html")

local listing = {}

local KERNELS, ENTRY = "\n/* ==== Kernels ", "\n/* ==== Entry "
local KERNEL_COMMENT = "\n/*\n * - Work: "
-- Patterns, because clang-format puts the type on a line of its own before a long list of parameters.
local SEQUENCE, API = "\nstatic void%srun_model", "\nint%s[%w_]+%("

---@class Excerpt
---@field first integer a line of the C file, from 1
---@field last integer
---@field html string

---@class Listing
---@field functions Excerpt[] in the order of the program's symbols
---@field sequence Excerpt the functions that call the kernels
---@field calls integer[] the line of each kernel call

---@param text string
---@return fun(place: integer): integer line_at for places that never go back
local function line_counter(text)
  local line, next_break = 1, text:find("\n", 1, true)
  return function(place)
    while next_break and next_break < place do
      line, next_break = line + 1, text:find("\n", next_break + 1, true)
    end
    return line
  end
end

---@param code string
---@param first integer
---@param calls integer[]? takes the lines of the kernel calls, which become targets of links
---@return Excerpt
local function excerpt(code, first, calls)
  local lines = {}
  for line in html.escape(code):gmatch("([^\n]*)\n") do
    local number = first + #lines
    local numbered = ("%6d  "):format(number) .. line
    if calls and (line:find("%f[%w_]CALL%(") or line:find("%f[%w_]SHARE%(")) then
      calls[#calls + 1] = number
      numbered = ('<span id="L%d">%s</span>'):format(number, numbered)
    end
    lines[#lines + 1] = numbered
  end
  return { first = first, last = first + #lines - 1, html = table.concat(lines, "\n") }
end

---No name can imitate the marks that this looks for, because comments never hold a model's asterisks.
---@param text string NAME.c
---@return Listing
function listing.of(text)
  local line_at, functions, calls = line_counter(text), {}, {}
  local kernels = assert(text:find(KERNELS, 1, true))
  local entry = assert(text:find(ENTRY, kernels, true))
  local start = text:find(KERNEL_COMMENT, kernels, true)
  while start do
    local following = text:find(KERNEL_COMMENT, start + 1, true)
    local code = assert(text:sub(start + 1, following or entry):match("^.*}\n"))
    functions[#functions + 1], start = excerpt(code, line_at(start + 1)), following
  end
  local first = assert(text:find(SEQUENCE, entry)) + 1
  local last = assert(text:find(API, first))
  local sequence = excerpt(assert(text:sub(first, last):match("^.*}\n")), line_at(first), calls)
  return { functions = functions, sequence = sequence, calls = calls }
end

return listing
