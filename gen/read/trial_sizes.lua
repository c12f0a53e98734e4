-- Guesses for the sizes that the user has not chosen, and the flags that would choose the same.

local S = require("ir.size")
local formulas = require("read.formulas")
local list = require("base.list")
local shapes = require("read.shapes")
local wording = require("base.wording")

local trial_sizes = {}

---@class Guess
---@field size integer for each open size
---@field low integer? with this, each is a range up to that
---@field batch integer? the bound of a range for a dimension that is called a batch
---@field leading integer for each first dimension that is 1 by default

---@param name string
---@param guess Guess
---@param is_default boolean? it is a first dimension, which is 1 without a flag
---@return Size
local function guessed(name, guess, is_default)
  if guess.batch and name:lower():find("batch") and (guess.leading == 1 or not is_default) then
    return S.symbol(name, 1, guess.batch)
  end
  return is_default and guess.leading or guess.low and S.symbol(name, guess.low, guess.size) or guess.size
end

---@param sizing Sizing
---@param guess Guess
---@return table<string, Size> sizes by name, with those that the user has chosen
---@return table<string, boolean> follows the formulas that need no flag, since their parts have one
local function named_sizes(sizing, guess)
  local sizes, follows, open = list.merge({}, sizing.known), {}, {}
  for _, input in ipairs(sizing.unsized) do
    for axis, name in ipairs(input.symbols) do
      sizes[name] = input.is_default[axis] and guessed(name, guess, true) or sizes[name]
      open[#open + 1] = name ~= "" and type(input.shape[axis]) == "string" and name or nil
    end
  end
  local plain = list.filter(open, function(name)
    return formulas.parts(name)[1] == name
  end)
  for _, name in ipairs(list.unique(list.join(plain, open))) do
    local size = formulas.value(name, sizes)
    follows[name] = size ~= nil and S.low(size) >= 0
    sizes[name] = follows[name] and size or guessed(name, guess)
    if guess.low and (sizing.grows or {})[name] then
      sizes[name] = S.symbol(name, 0, guess.size)
    end
  end
  for _, total in ipairs(sizing.totals or {}) do
    local past, new = sizes[total.past], sizes[total.new] or math.type(total.new) and total.new
    if S.is_symbolic(past) and new and follows[total.name] == false then
      sizes[total.name], follows[total.name] = past + new, true
    end
  end
  sizes[""] = nil
  return sizes, follows
end

---@param input UnsizedInput
---@param sizes table<string, Size>
---@param follows table<string, boolean>
---@param guess Guess
---@return Size[] shape
---@return string[][] flags that give it, each with its value
local function guessed_shape(input, sizes, follows, guess)
  local shape, flags, needs_whole = list.slice(input.shape or { 1, guess.size }), {}, not input.shape
  for axis, name in ipairs(input.symbols) do
    local is_open = type(shape[axis]) == "string"
    local size = (is_open or input.is_default[axis])
      and (sizes[name] or is_open and guessed(shapes.axis_name(input, axis), guess) or guess.leading)
    if size and size ~= shape[axis] then
      shape[axis] = size
      local flag = {
        "--dim",
        wording.spelled(name) .. "=" .. shapes.typed(shape[axis] --[[@as Size]]),
      }
      flags[#flags + 1], needs_whole = not follows[name] and flag or nil, needs_whole or name == ""
    end
  end
  local whole = wording.spelled(input.name, ";") .. ":" .. table.concat(list.map(shape, shapes.typed), ",")
  return shape, needs_whole and { { "--input_shape", whole } } or flags
end

---@param source SourceGraph
---@param guess Guess
---@return SourceGraph trial whose inputs all have shapes
---@return string[] flags that give them those
function trial_sizes.apply(source, guess)
  local sizing, found, flags, is_given = source.sizing or { known = {}, unsized = {} }, {}, {}, {}
  local sizes, follows = named_sizes(sizing, guess)
  for _, input in ipairs(sizing.unsized) do
    local shape, own = guessed_shape(input, sizes, follows, guess)
    found[input.name] = shape
    for _, flag in ipairs(own) do
      list.extend(flags, is_given[flag[2]] and {} or wording.flag(flag[1], flag[2]))
      is_given[flag[2]] = true
    end
  end
  local inputs = list.map(source.inputs, function(input)
    return list.changed(input, { shape = found[input.name] })
  end)
  return list.changed(source, { inputs = inputs }), flags
end

return trial_sizes
