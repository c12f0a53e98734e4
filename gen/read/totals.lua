-- What a decoder's names of dimensions say of its state: which grow, and which are the past and the new rows.

local formulas = require("read.formulas")
local list = require("base.list")

local totals = {}

---Dimensions, as the model declares them.
---@class Total
---@field name string
---@field past string
---@field new string|Size
---@field is_guess boolean? no state has that name, so a flag for it stands
---@field is_misnamed boolean? its formula leaves out the tokens, as in "past + 1" from a trace of one

---@param source SourceGraph whose inputs have their declared shapes
---@param found StatePair[]
---@return table<string, true> the dimensions that only states have, and that their outputs name otherwise
function totals.growing(source, found)
  local grows = {}
  for _, pair in ipairs(found) do
    for axis, past in ipairs(pair.input.shape or {}) do
      local after = (pair.output.shape or {})[axis]
      if type(past) == "string" and past ~= "" and type(after) == "string" and after ~= past then
        grows[past] = true
      end
    end
  end
  for _, input in ipairs(list.without(source.inputs, list.field(found, "input"))) do
    for _, size in ipairs(input.shape or {}) do
      grows[size] = nil
    end
  end
  return grows
end

---@param inputs SourceValue[]
---@param size Size|string
---@return SourceValue[]
local function having(inputs, size)
  return list.filter(inputs, function(input)
    return list.index_of(input.shape or {}, size) ~= nil
  end)
end

---Merging a graph for the prompt with one for later tokens gives the mask's length a name of its own.
---@param source SourceGraph
---@param others SourceValue[] its inputs that are no states
---@return any name
local function lone_mask_length(source, others)
  return list.collect(others, function(input)
    local length = input.name:lower():find("mask") and input.shape and input.shape[2] ---@type any
    local is_lone = type(length) == "string" and #input.shape == 2 and #having(source.inputs, length) == 1
    return is_lone and formulas.parts(length)[1] == length and length or nil
  end)[1]
end

---A decoder's mask may share a dimension with its state's outputs alone, such as total_sequence_length. That
---is the past and the new rows, which the other inputs have one dimension for.
---@param source SourceGraph whose inputs have their declared shapes
---@param found StatePair[]
---@return Total[]
function totals.of(source, found)
  local others, past_of = list.without(source.inputs, list.field(found, "input")), {}
  local own = { "" } ---@type any[]
  for _, pair in ipairs(found) do
    for axis, past in ipairs(pair.input.shape or {}) do
      local total = (pair.output.shape or {})[axis]
      own[#own + 1] = past
      if type(total) == "string" and type(past) == "string" and total ~= "" then
        past_of[total] = past
      end
    end
  end
  local sizes = list.unique(list.flat_map(others, function(input)
    return list.without(input.shape or {}, own)
  end))
  local growing = list.sorted_keys(totals.growing(source, found))
  local guess = #growing == 1 and lone_mask_length(source, others)
  if guess and not past_of[guess] then
    past_of[guess] = growing[1]
  else
    guess = nil
  end
  local rest = list.filter(sizes, function(size)
    return not past_of[size]
  end)
  local named = list.filter(rest, function(size)
    return type(size) == "string"
  end)
  return list.collect(list.without(sizes, rest), function(name)
    local axis = list.index_of(having(others, name)[1].shape --[[@as string[] ]], name)
    local beside = list.find(others, function(input)
      return list.index_of(rest, (input.shape or {})[axis]) ~= nil
    end)
    local new = #named == 1 and named[1] or beside and beside.shape[axis]
    local are_tokens = beside and beside.shape[axis] == new and beside.dtype and beside.dtype:find("int")
    return new
        and (are_tokens or name ~= guess)
        and {
          name = name,
          past = past_of[name],
          new = new,
          is_guess = name == guess,
          is_misnamed = are_tokens and not list.index_of(formulas.parts(name --[[@as string]]), new),
        }
      or nil
  end)
end

return totals
