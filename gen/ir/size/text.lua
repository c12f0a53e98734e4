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
local MACROS = list.changed(FORMS, { least = "LEAST(%s, %s)", most = "MOST(%s, %s)" })
local LONGEST_NESTED, MOST_INT32 = 40, (1 << 31) - 1

local text = {}

---@param size Size
---@return boolean whether it, or a step on the way to it, may not fit the ptrdiff_t of a 32-bit CPU
local function is_wide(size)
  local total = 0.0
  for _, term in ipairs(polynomial.terms(size)) do
    total = total
      + math.abs(term.factor + 0.0)
        * list.product(list.map(term.atoms, function(atom)
          return math.max(-1.0 * atom.low, 1.0 * atom.high)
        end))
  end
  return total > MOST_INT32
end

---@param size Size
---@param name_of (fun(atom: Atom): string?)? by default symbols have their own names, and other atoms none
---@param bind (fun(atom: Atom, text: string, is_long: boolean): string?)? may give an operation a name
---@param c_forms table<string, string>? if it is for C
---@return string
function text.of(size, name_of, bind, c_forms)
  ---@param atom Atom
  ---@param is_factor boolean
  local function atom_text(atom, is_factor)
    local name = name_of and name_of(atom) or atom.name
    if name then
      return name
    end
    local args = list.map(atom.args, function(arg)
      local inner, own = polynomial.atom(arg), text.of(arg, name_of, bind, c_forms)
      local is_tight = atom.op ~= "div" or not own:find(" ") or inner and inner.op ~= "div"
      return is_tight and own or "(" .. own .. ")"
    end)
    local own = ((c_forms or FORMS)[atom.op] or is_factor and "(%s / %s)" or "%s / %s"):format(
      table.unpack(args)
    )
    return bind and bind(atom, own:find("^%b()$") and own:sub(2, -2) or own, #own > LONGEST_NESTED) or own
  end
  if type(size) == "number" then
    return c_forms and size == math.mininteger and "INT64_MIN" or tostring(size)
  end
  local added, taken = {}, {}
  local cast = c_forms and not polynomial.atom(size) and is_wide(size) and "(int64_t)" or ""
  for _, term in ipairs(size.terms) do
    local factors = list.map(term.atoms, function(atom, place)
      return (place == 1 and cast or "") .. atom_text(atom, place > 1)
    end)
    factors[#factors + 1] = (math.abs(term.factor) ~= 1 or not factors[1]) and tostring(math.abs(term.factor))
      or nil
    table.insert(term.factor > 0 and added or taken, table.concat(factors, " * "))
  end
  local sum = table.concat(added, " + ")
  return taken[1] and (added[1] and sum .. " - " or "-") .. table.concat(taken, " - ") or sum
end

---@param size Size
---@param name_of fun(atom: Atom): string?
---@return string
function text.in_c(size, name_of)
  return text.of(size, name_of, nil, FORMS)
end

---@param size Size
---@param name_of fun(atom: Atom): string?
---@param bind fun(atom: Atom, text: string, is_long: boolean): string?
---@return string C for a place that has the macros LEAST and MOST instead
function text.with_macros(size, name_of, bind)
  return text.of(size, name_of, bind, MACROS)
end

---@param size Size
---@return string the C type that holds it. The caller's sizes fit its addresses
function text.c_type(size)
  local atom = polynomial.atom(size)
  local is_given = atom and atom.op == "symbol" and not atom.value
  return not is_given and is_wide(size) and "int64_t" or "ptrdiff_t"
end

return text
