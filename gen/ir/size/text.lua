-- A size as text, which is also C wherever `least` and `most` are defined.
local list = require("base.list")
local polynomial = require("ir.size.polynomial")

local FORMS = {
  least = "least(%s, %s)",
  most = "most(%s, %s)",
  less = "(%s < %s)",
  equal = "(%s == %s)",
  choose = "(%s ? %s : %s)",
}
local LONGEST_NESTED = 40

---@param size Size
---@param name_of (fun(atom: Atom): string?)? by default symbols have their own names, and other atoms none
---@param bind (fun(atom: Atom, text: string): string)? gives a name to one whose text is long
---@return string
local function text_of(size, name_of, bind)
  ---@param atom Atom
  ---@param is_factor boolean
  local function atom_text(atom, is_factor)
    local name = name_of and name_of(atom) or atom.name
    if name then
      return name
    end
    local args = list.map(atom.args, function(arg)
      local inner = polynomial.atom(arg)
      local is_tight = atom.op ~= "div" or type(arg) == "number" or inner and inner.op ~= "div"
      return (is_tight and "%s" or "(%s)"):format(text_of(arg, name_of, bind))
    end)
    local text = (FORMS[atom.op] or is_factor and "(%s / %s)" or "%s / %s"):format(table.unpack(args))
    return bind and #text > LONGEST_NESTED and bind(atom, text:find("^%b()$") and text:sub(2, -2) or text)
      or text
  end
  local added, taken = {}, {}
  for _, term in ipairs(polynomial.terms(size)) do
    local factors = list.map(term.atoms, function(atom, place)
      return atom_text(atom, place > 1)
    end)
    factors[#factors + 1] = (math.abs(term.factor) ~= 1 or not factors[1]) and tostring(math.abs(term.factor))
      or nil
    table.insert(term.factor > 0 and added or taken, table.concat(factors, " * "))
  end
  local sum = table.concat(added, " + ")
  return type(size) == "number" and tostring(size)
    or taken[1] and (added[1] and sum .. " - " or "-") .. table.concat(taken, " - ")
    or sum
end

return text_of
