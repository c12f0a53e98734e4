-- What passes may know of an operator: its traits, and the classes that supply most of them.
local list = require("base.list")

local classes = {}

---An input's place counts from 1. Every operator has the first three traits.
---@class Traits
---@field precision ("white"|"gray"|"black")? a mixed mode narrows it, follows its input or keeps it wide
---@field last_bits (LastBits|MagnifiedInput)? what becomes of its inputs' rounding errors
---@field scores Scores? what becomes of probabilities
---@field keeps_types string? why no precision mode retypes it
---@field reads_as_stored boolean? it takes its first input in whichever type that is stored
---@field steering integer[]? the inputs that decide a shape or a choice, and so are never rounded
---@field coordinates integer? the input that says where to read, which only a rule for its node may round
---@field sets_types boolean? float32 results stay so, even when the inputs are narrow floats
---@field also_typed_by integer[]? the inputs, beside the first, that give a result their type
---@field weights_first boolean? its first input may be weights, which give no result their type
---@field takes_codes boolean? it moves or converts the storage types
---@field has_products boolean? most of its work is matrix products or convolutions
---@field weights integer[]? the inputs that may be a layer's weights, the likeliest first
---@field fan_in FanIn? of such a layer
---@field filters (fun(b: Builder, node: Call, weights: View): View)? as [M, C / groups, kernel...]
---@field is_elementwise boolean? and it cannot fail at run time, whatever the elements are
---@field arithmetic ("sum"|"product"|"quotient")?
---@field commutes boolean?
---@field is_affine boolean? when all but one of its inputs are constants, it scales or shifts that one
---@field curve ("rectifier"|"gate")? it lets about half of its input through, or gives values from 0 to 1
---@field combine ("add"|"mul"|"max"|"min")? of a reduction that takes its terms as they are
---@field image_axes ("kept"|"channels first")? it leaves them in place, or reads the second as channels
---@field keeps_indices boolean? its one result holds only values of its first input
---@field picks (boolean|fun(node: Call): boolean)? its results are elements of its first input, of any type
---@field sums_levels integer? the input whose bytes it multiplies exactly, to give sums or floats
---@field follows_counters boolean? whether its shape is fixed depends on what ingot can tell of a loop

---"magnified": it jumps, or has no value, just beside an input that is common. "blurred": its result keeps no
---zero, sign or tie of its inputs.
---@alias LastBits "magnified"|"blurred"|"passed"

---Gives the place of the input that a node magnifies, if any. It passes on the errors of all.
---@alias MagnifiedInput fun(node: SourceNode, value_of: fun(name: string): number?): integer?

---It makes them, keeps those of its first input, does arithmetic on its inputs', or chooses among them.
---@alias Scores "made"|"kept"|"mixed"|"chosen"|"unknown"

---How many of a weight's elements meet in one result. Nil for an input that is not multiplied.
---@alias FanIn fun(shape: integer[], place: integer, attribute: fun(name: string, absent: any): any): number?

---@type table<string, string[]|true> the words that each trait may be, or true if it is no word
local TRAITS = {
  precision = { "white", "gray", "black" },
  last_bits = { "magnified", "blurred", "passed" },
  scores = { "made", "kept", "mixed", "chosen", "unknown" },
  arithmetic = { "sum", "product", "quotient" },
  curve = { "rectifier", "gate" },
  combine = { "add", "mul", "max", "min" },
  image_axes = { "kept", "channels first" },
}
local OTHER_TRAITS = [[keeps_types reads_as_stored steering coordinates sets_types also_typed_by weights_first
  has_products weights fan_in filters is_elementwise commutes is_affine keeps_indices
  follows_counters takes_codes picks sums_levels]]
for name in OTHER_TRAITS:gmatch("%S+") do
  TRAITS[name] = true
end

-- In a class, it marks a trait that each of the operators has to state.
local STATED = {}

---@param precision string
---@param last_bits LastBits
---@param scores Scores
---@param more table<string, any>?
---@return Traits
local function class(precision, last_bits, scores, more)
  local traits = more or {}
  traits.precision, traits.last_bits, traits.scores = precision, last_bits, scores
  return traits
end

---@type table<string, Traits>
local CLASSES = {
  -- Element by element.
  arithmetic = class("gray", "passed", "mixed", {
    is_elementwise = true,
    arithmetic = STATED,
    weights_first = true,
    image_axes = "kept",
  }),
  smooth = class("gray", "passed", "unknown", { is_elementwise = true }),
  abrupt = class("gray", "magnified", "unknown", { is_elementwise = true }),
  logic = class("gray", "passed", "unknown", { is_elementwise = true }),
  activation = class("gray", "passed", "unknown", { is_elementwise = true }),
  cast = class("gray", "magnified", "kept", {
    is_elementwise = true,
    keeps_types = "a cast in the model is honoured",
    reads_as_stored = true,
    sets_types = true,
    takes_codes = true,
  }),
  -- Moving elements. A rearrangement has each of its input's exactly once.
  rearrangement = class("gray", "passed", "kept", { keeps_indices = true, picks = true, takes_codes = true }),
  movement = class("gray", "passed", "kept", { takes_codes = true }),
  gather = class("gray", "passed", "kept", { picks = true, takes_codes = true }),
  scatter = class("gray", "passed", "unknown", { takes_codes = true }),
  resizing = class("gray", "passed", "unknown", { steering = STATED }),
  sampling = class("gray", "passed", "unknown", { coordinates = STATED }),
  -- Combining elements. "mixing" is for what no other class describes.
  product = class("white", "blurred", "unknown", { has_products = true }),
  recurrent = class("white", "blurred", "unknown", { has_products = true }),
  attention = class("gray", "blurred", "unknown", { has_products = true }),
  reduction = class("gray", "blurred", "kept"),
  pool = class("gray", "passed", "kept"),
  normalisation = class("gray", "passed", "unknown"),
  loss = class("black", "passed", "unknown"),
  search = class("gray", "magnified", "unknown"),
  mixing = class("gray", "passed", "unknown"),
  -- The others.
  generator = class("gray", "passed", "unknown"),
  random = class("gray", "magnified", "unknown", {
    keeps_types = "draws keep the model's types",
    sets_types = true,
  }),
  measure = class("gray", "blurred", "unknown", {
    keeps_types = "reads only a shape",
    takes_codes = true,
    reads_as_stored = true,
  }),
  selection = class("gray", "magnified", "unknown", { keeps_types = "its values decide a shape" }),
  classical = class("gray", "magnified", "unknown", { keeps_types = "a classical model keeps its types" }),
  quantisation = class(
    "gray",
    "passed",
    "unknown",
    { keeps_types = "quantisation keeps the model's types", takes_codes = true }
  ),
  container = class("gray", "passed", "unknown", {
    keeps_types = "sequences and optionals keep the model's types",
    takes_codes = true,
    sets_types = true,
  }),
  control = class(
    "gray",
    "passed",
    "unknown",
    { keeps_types = "control flow keeps the model's types", takes_codes = true }
  ),
}

---Gives an operator the traits of its class that it does not state itself, and checks those that it does.
---@param name string
---@param class_name string
---@param operator table<string, any>
---@param others table<string, true> the fields that are no traits
function classes.complete(name, class_name, operator, others)
  if not CLASSES[class_name] then
    error(("%s needs one of the classes %s"):format(name, table.concat(list.sorted_keys(CLASSES), ", ")), 0)
  end
  for trait, value in pairs(CLASSES[class_name]) do
    if operator[trait] == nil then
      assert(value ~= STATED, name .. " must state its " .. trait)
      operator[trait] = value
    end
  end
  for field, value in pairs(operator) do
    local words = assert(TRAITS[field] or others[field], name .. " has the unknown field " .. field)
    local is_valid = words == true or type(value) == "function" or list.index_of(words, value)
    assert(is_valid, name .. " has an unknown kind of " .. field)
  end
  assert(not operator.weights == not operator.fan_in, name .. " must state both its weights and their fan_in")
  operator.class = class_name
end

return classes
