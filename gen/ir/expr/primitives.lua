-- The scalar operations of expressions, as data: what each takes and how C spells it.
-- Each has one result on every target and in the evaluator (gen/host/numbers/evaluate_scalar.c).
--
-- In a form, $1 to $4 are the operands, $T is their C type and $U an unsigned type at least as wide, in
-- which integers wrap. On vectors, `vector` is the form for float32 operands, `ints` the one for int32 and
-- `mask` the one for bool; $L is the number of lanes in use. Bools are joined with & and |, which need
-- no branch; a cast to int tells clang that this is meant.

---@class Primitive
---@field forms table<string, string> by dtype, else by kind; a type with no form is refused
---@field vector string?
---@field ints string?
---@field mask string?
---@field is_modular boolean? the low bits of an integer result need only the low bits of the operands
---@field is_chain boolean? a long run of steps, each of which waits for the one before
---@field gives string? the result's type, if it is not that of the operands
---@field cost integer roughly, in vector instructions

---@type table<string, Primitive>
local primitives = {}

---@param name string
---@param fields table<string, any> forms and Primitive's fields; `integer` stands for `int` and `uint`
local function declare(name, fields)
  local forms = { int = fields.integer, uint = fields.integer }
  for _, key in ipairs({ "bool", "int", "uint", "int32", "float", "float32", "float64", "code" }) do
    forms[key] = fields[key] or forms[key]
  end
  primitives[name] = {
    forms = forms,
    vector = fields.vector,
    ints = fields.ints,
    mask = fields.mask,
    is_modular = fields.is_modular,
    is_chain = fields.is_chain,
    gives = fields.gives,
    cost = fields.cost or 1,
  }
end

for name, sign in pairs({ add = "+", sub = "-", mul = "*" }) do
  declare(name, {
    float = (name == "mul" and "f32_unfused" or "") .. "($1 " .. sign .. " $2)",
    float64 = name == "mul" and "f64_unfused($1 * $2)" or nil,
    integer = "($T)(($U)$1 " .. sign .. " ($U)$2)",
    vector = "vf_" .. name .. "($1, $2)",
    ints = "vi_" .. name .. "($1, $2)",
    is_modular = true,
  })
end
declare("div", {
  float = "f32_unfused($1 / $2)", -- a division by a power of two becomes a product
  float64 = "f64_unfused($1 / $2)",
  int = "($T)int_div($1, $2)",
  uint = "($T)uint_div($1, $2)",
  vector = "vf_div($1, $2)",
  ints = "vi_div($1, $2)",
  cost = 6,
})
declare("rem", {
  float = "($T)__builtin_fmod($1, $2)",
  int = "($T)int_rem($1, $2)",
  uint = "($T)uint_rem($1, $2)",
  ints = "vi_rem($1, $2)",
  cost = 40,
})
declare("pow", {
  float = "($T)__builtin_pow($1, $2)",
  int = "($T)int_pow($1, $2)",
  uint = "($T)uint_pow($1, $2)",
  cost = 80,
})
declare("fma", {
  float32 = "f32_fma($1, $2, $3)",
  float64 = "f64_fma($1, $2, $3)",
  vector = "vf_fma($1, $2, $3)",
})
declare("neg", {
  float = "(-$1)",
  integer = "($T)(0 - ($U)$1)",
  vector = "vf_neg($1)",
  ints = "vi_neg($1)",
  is_modular = true,
})
declare("abs", {
  float32 = "__builtin_fabsf($1)",
  float64 = "__builtin_fabs($1)",
  int = "($T)int_abs($1)",
  uint = "$1",
  vector = "vf_abs($1)",
  ints = "vi_abs($1)",
})

for name, logic in pairs({ max = "|", min = "&" }) do
  declare(name, {
    float32 = "f32_" .. name .. "($1, $2)",
    float64 = "f64_" .. name .. "($1, $2)",
    int = "($T)int_" .. name .. "($1, $2)",
    uint = "($T)uint_" .. name .. "($1, $2)",
    bool = "((int)$1 " .. logic .. " $2)",
    vector = "vf_" .. name .. "($1, $2)",
    ints = "vi_" .. name .. "($1, $2)",
  })
end

for name, builtin in pairs({ sqrt = "sqrt", floor = "floor", ceil = "ceil", round = "rint" }) do
  declare(name, {
    float32 = "__builtin_" .. builtin .. "f($1)",
    float64 = "__builtin_" .. builtin .. "($1)",
    vector = "vf_" .. name .. "($1)",
  })
end

-- NaN as 0, and nothing beyond 2^30 in size.
declare("tame", { float32 = "vf_first(vf_tame(vf_set($1)))", vector = "vf_tame($1)", cost = 4 })
-- Rounds such a value half to even.
declare("nearest", { float32 = "(int32_t)__builtin_rintf($1)", vector = "vi_nearest($1)", gives = "int32" })

for _, name in ipairs({ "exp", "log", "tanh", "erf", "sigmoid", "sin", "cos" }) do
  declare(name, {
    float32 = "vf_first(vf_" .. name .. "(vf_set($1)))",
    float64 = name == "sigmoid" and "f64_sigmoid($1)" or "__builtin_" .. name .. "($1)",
    vector = "vf_" .. name .. "($1)",
    is_chain = name ~= "sin" and name ~= "cos",
    cost = 20,
  })
end

declare("exp_of_negative", {
  float32 = "vf_first(vf_exp_of_negative(vf_set($1)))",
  float64 = "__builtin_exp($1)",
  vector = "vf_exp_of_negative($1)",
  cost = 16,
})
for _, name in ipairs({ "gelu", "swish" }) do
  declare(name, {
    float32 = "vf_first(vf_" .. name .. "(vf_set($1)))",
    vector = "vf_" .. name .. "($1)",
    is_chain = name ~= "gelu", -- whose polynomials already go side by side
    cost = 16,
  })
end

-- Only as accurate as bfloat16.
for _, name in ipairs({ "short_exp", "short_tanh", "short_erf", "short_sigmoid" }) do
  declare(
    name,
    { float32 = "vf_first(vf_" .. name .. "(vf_set($1)))", vector = "vf_" .. name .. "($1)", cost = 10 }
  )
end

-- Computed in double even for float32, so that libraries rarely disagree after the rounding.
for name in ("tan asin acos atan sinh cosh asinh acosh atanh"):gmatch("%S+") do
  declare(name, { float = "($T)__builtin_" .. name .. "($1)", cost = 80 })
end

for name, sign in pairs({ eq = "==", lt = "<", le = "<=" }) do
  -- Helpers hide comparisons that the type decides, such as unsigned < 0, from the compiler's warnings.
  declare(name, {
    float = "($1 " .. sign .. " $2)",
    int = "int_" .. name .. "($1, $2)",
    uint = "uint_" .. name .. "($1, $2)",
    bool = "uint_" .. name .. "($1, $2)",
    vector = "vf_" .. name .. "($1, $2)",
    ints = "vi_" .. name .. "($1, $2)",
    gives = "bool",
  })
end

for name, sign in pairs({ ["and"] = "&", ["or"] = "|", xor = "^" }) do
  declare("b" .. name, {
    bool = "((int)$1 " .. sign .. " $2)",
    integer = "($T)($1 " .. sign .. " $2)",
    ints = "vi_" .. name .. "($1, $2)",
    mask = "vm_" .. name .. "($1, $2)",
    is_modular = true,
  })
end
declare(
  "bnot",
  { bool = "(!$1)", integer = "($T)~($U)$1", ints = "vi_not($1)", mask = "vm_not($1)", is_modular = true }
)
declare("shl", { uint = "($T)uint_shift_left($1, $2)", ints = "vi_shift_left($1, $2)" })
declare("shr", { uint = "($T)uint_shift_right($1, $2)", ints = "vi_shift_right($1, $2)" })

-- A value times a multiplier in 31 fractional bits, rounded half up, then shifted right by 0 to 31 places
-- and rounded half away from zero. The value and the multiplier are never both -2^31.
declare("rescale", { int32 = "int32_rescale($1, $2, $3)", ints = "vi_rescale($1, $2, $3)", cost = 10 })

-- The two words that a counter's two words give under a key's two. A key is never constant, so the evaluator
-- lacks these.
for word = 0, 1 do
  declare("threefry_" .. word, {
    uint = ("threefry(%d, $1, $2, $3, $4)"):format(word),
    ints = ("vi_threefry(%d, $1, $2, $3, $4)"):format(word),
    cost = 60,
  })
end

local choice = "($1 ? $2 : $3)"
declare("where", {
  bool = choice,
  integer = choice,
  float = choice,
  code = choice,
  vector = "vf_select($1, $2, $3)",
  ints = "vi_select($1, $2, $3)",
  mask = "vm_select($1, $2, $3)",
  is_modular = true,
})

-- The second operand where the first is true, and all bits zero elsewhere.
local kept = "($1 ? $2 : ($T)0)"
declare("keep", {
  bool = "((int)$1 & $2)",
  integer = kept,
  float = kept,
  code = kept,
  vector = "vf_masked($1, $2)",
  ints = "vi_masked($1, $2)",
  mask = "vm_and($1, $2)",
  is_modular = true,
})

-- An index from the model's data and its axis's size: negative ones count from the end, and one out of range
-- sets the run's status and reads element 0.
declare("checked", { int = "($T)checked_index($1, $2, $3)", ints = "vi_checked($1, $2, $L, $3)" })

-- The nearest value that int32 has, in the operand's own type.
declare("saturate", { int = "($T)int_saturate($1)" })

-- A value that float32 holds, and that every narrow float rounds as it would round the operand.
declare("sticky", {
  float64 = "f64_sticky($1)",
  int = "($T)int_sticky($1)",
  uint = "($T)uint_sticky($1)",
  ints = "vi_sticky($1)",
  cost = 6,
})

return primitives
