-- Writes sizes and their tests as C outside the kernels, and gives their longer parts locals of their own.
local S = require("ir.size")
local c = require("kernels.text.c")
local comments = require("emit.comments")
local list = require("base.list")

local EXTREMES = [[
#define LEAST(a, b) ((a) < (b) ? (a) : (b))
#define MOST(a, b) ((a) > (b) ? (a) : (b))

]]

---@class SizeWriter
---@field symbols Symbols
---@field is_used table<string, boolean> by the name of a parameter or a local
---@field has_extremes boolean?
---@field pieces ListedPiece[]
---@field names table<Atom|string, string> of the sizes and checks that the block at hand can see
---@field namer Namer
---@field kernel Kernel? the one being called, whose plan has words for its sizes
---@field locals { name: string, piece: ListedPiece, unused: string }[] those of every block
---@field indent string of that block
local SizeWriter = {}
SizeWriter.__index = SizeWriter

---@param names Symbols
---@param prefix string? of the header's names
---@return SizeWriter
function SizeWriter.new(names, prefix)
  local fields = { symbols = names, pieces = {}, namer = c.namer(prefix), indent = "" }
  fields.names, fields.is_used, fields.locals = list.merge({}, names.sizes), {}, {}
  fields.namer:claim(list.names(names.of_entry))
  return setmetatable(fields, SizeWriter)
end

---@param format string
---@param ... string|integer
---@return ListedPiece
function SizeWriter:line(format, ...)
  self.pieces[#self.pieces + 1] = { text = self.indent .. format:format(...) .. "\n", owner = "calls" }
  return self.pieces[#self.pieces]
end

---@param size Size
---@param name string
---@param value string
---@param note string?
function SizeWriter:declare(size, name, value, note)
  local ending = ("%s; /* %s%s */"):format(value, comments.range(size), note or "")
  local piece = self:line("const %s %s = %s", S.c_type(size), name, ending)
  table.insert(
    self.locals,
    { name = name, piece = piece, unused = self.indent .. "(void)" .. ending .. "\n" }
  )
end

function SizeWriter:void_unused_locals()
  for _, each in ipairs(self.locals) do
    each.piece.text = self.is_used[each.name] and each.piece.text or each.unused
  end
end

---@return string? the definitions that its lines need
function SizeWriter:macros()
  return self.has_extremes and EXTREMES or nil
end

---@param key Atom|string
---@param size Size
---@param stem string
---@param text string
---@return string the name of a new local, which is about to be used
function SizeWriter:bind(key, size, stem, text)
  local number = 1
  while not self.namer:claim({ stem .. "_" .. number }) do
    number = number + 1
  end
  local name = stem .. "_" .. number
  self:declare(size, name, text)
  self.names[key], self.is_used[name] = name, true
  return name
end

---@param size Size
---@return boolean whether it is a count or has a name
function SizeWriter:is_word(size)
  return type(size) == "number" and size >= 0 or self.names[S.atom(size)] ~= nil
end

---@param size Size
---@return boolean whether it says more than a name would, as `height / 2` does
function SizeWriter:is_plain(size)
  if type(size) == "number" or self:is_word(size) or self:is_word(-size) then
    return true
  end
  local atom, term = S.atom(size), size.terms[1]
  local parts = atom and atom.op == "div" and atom.args
    or not size.terms[2] and S.c_type(size) == "ptrdiff_t" and list.join(
      list.map(term.atoms, S.of),
      { term.factor ~= 1 and term.factor or nil }
    )
    or {}
  return #parts == 2 and self:is_word(parts[1]) and self:is_word(parts[2])
end

---Declares what the size needs, so call it before the line that takes it is begun.
---@param size Size
---@param role string? names it for this use alone, unless it is plain as it is
---@return string its C
---@return boolean whether that is one word
function SizeWriter:size(size, role)
  local key, kernel = (role or "") .. " " .. S.key(size), self.kernel or { size_names = {}, sizes = {} }
  if self.names[key] then
    return self.names[key], true
  end
  local function name_of(atom)
    local name = self.names[atom]
    assert(name or atom.op ~= "symbol", "a symbol is used before it has a value")
    self.is_used[name or ""] = true
    self.has_extremes = self.has_extremes or not name and (atom.op == "least" or atom.op == "most")
    return name
  end
  local function field_of(value)
    return (list.find_by(kernel.sizes, "size", value) or {}).name
  end
  local goal = field_of(size) or role
  local whole = S.with_macros(size, name_of, function(atom, text, is_long)
    local own = S.of(atom)
    local is_capped = atom.op == "least"
      and math.type(atom.args[2])
      and self:is_word(atom.args[1])
      and S.has_extent({ own })
    local stem = kernel.size_names[own]
      or atom.label
      or is_capped and "capped_extent"
      or is_long and (field_of(own) or own == size and role or goal and goal .. "_term" or "size")
    return stem and not self:is_plain(own) and self:bind(atom, own, stem, text) or nil
  end)
  if role and not self:is_plain(size) then
    return self:bind(key, size, role, whole), true
  end
  return whole, self:is_word(size)
end

---@param size Size
---@return string its C, in parentheses if that adds, negates or divides
function SizeWriter:factor(size)
  local function is_product(part)
    return self:is_word(part)
      or type(part) == "table"
        and not part.terms[2]
        and part.terms[1].factor > 0
        and list.all(part.terms[1].atoms, function(atom)
          return self.names[atom] or atom.op ~= "div" and list.all(atom.args, is_product)
        end)
  end
  local text = self:size(size)
  return is_product(size) and text or "(" .. text .. ")"
end

---@param test Test
---@param roles table<Size, string>? of what it compares
---@return string a C condition
---@return string? joint its outermost && or ||
function SizeWriter:test(test, roles)
  roles = roles or {}
  local atom, negated = S.atom(S.count(test)), S.atom(1 - S.count(test))
  local either = atom or negated or {}
  local joint = atom and ({ least = " && ", most = " || " })[atom.op]
  if atom and joint and S.low(atom.args[1]) >= 0 and S.low(atom.args[2]) >= 0 then
    local sides = list.map(atom.args, function(side)
      local text, inner = self:test(S.test(side), roles)
      return inner and inner ~= joint and "(" .. text .. ")" or text
    end)
    return table.concat(sides, joint), joint
  elseif either.op == "less" or either.op == "equal" then
    local sign = either.op == "less" and (atom and "<" or ">=") or atom and "==" or "!="
    local first, second = either.args[1], either.args[2]
    if either.op == "less" and math.type(first) and not roles[second] then
      ---@cast first integer
      second, first = S.reduced(second, first + 1)
      first = first - 1
    elseif either.op == "less" and math.type(second) and not roles[first] then
      first, second = S.reduced(first, second --[[@as integer]])
    end
    local left, right = self:size(first, roles[first]), self:size(second, roles[second])
    return math.type(first)
        and ("%s %s %s"):format(right, sign:gsub("[<>]", { ["<"] = ">", [">"] = "<" }), left)
      or ("%s %s %s"):format(left, sign, right)
  end
  return self:size(S.count(test)) .. (test and " != 0" or "")
end

---@param sizes Size[] that follow from the caller's
---@param names Symbols
---@param api Interface whose sizes the C has in the array `sizes`
---@param are_tests boolean?
---@return string[] their C
---@return string[] the lines that must come before it
function SizeWriter.formulas(sizes, names, api, are_tests)
  local writer = SizeWriter.new(names)
  local texts = list.map(sizes, function(size)
    return are_tests and writer:test(S.test(size)) or writer:size(size)
  end)
  local given = list.map(S.symbols(sizes), function(symbol)
    local name = names.sizes[symbol]
    return ("const ptrdiff_t %s = (ptrdiff_t)sizes[%d];"):format(name, list.index_of(api.sizes, name) - 1)
  end)
  return texts, list.join(given, { writer:macros() }, list.field(writer.pieces, "text"))
end

return SizeWriter
