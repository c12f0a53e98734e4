-- How far a tensor is from its reference. docs/accuracy.md defines each metric.

local compare = require("host.compare")
local dtypes = require("ir.dtypes")
local list = require("base.list")
local wording = require("base.wording")

local metrics = {}

metrics.NAMES = { "max_abs", "max_rel", "rel_l2", "cosine", "argmax_agreement", "identical" }

local IS_ERROR = { max_abs = true, max_rel = true, rel_l2 = true }
local NAN = 0 / 0

---@class Measures
---@field [string] number? by metric; `identical` is 1 or 0, and `argmax_agreement` needs a class axis
---@field nans integer
---@field problem string? why the values are not finite

---What an output's elements mean.
---@class Reading
---@field labels? "all"|"first" they are classes, of which all count or only the best
---@field is_channels_last boolean?

---@param output {dtype: string}
---@param settings Settings
---@return Reading
function metrics.reading(output, settings)
  local image = settings.image or {} ---@type table
  local labels = image.class_map and "all" or image.top_k and output.dtype == "int64" and "first" or nil
  return {
    labels = labels,
    is_channels_last = image.layout == "nhwc" or settings.input_format:find("C$") ~= nil,
  }
end

---@param problem string
---@param nans integer
---@return Measures
local function undefined(problem, nans)
  local measures = { problem = problem, nans = nans }
  for _, name in ipairs(metrics.NAMES) do
    measures[name] = NAN
  end
  return measures
end

---@param found Differences
---@return Measures
local function of_numbers(found)
  if found.infinities > 0 then
    local problem = wording.count(found.infinities, "unmatched infinite value")
    return {
      max_abs = math.huge,
      max_rel = math.huge,
      rel_l2 = math.huge,
      cosine = NAN,
      problem = problem,
      nans = 0,
    }
  end
  local norms = math.sqrt(found.actual_squares * found.expected_squares)
  local cosine = norms > 0 and found.products / norms or found.unequal == 0 and 1.0 or 0.0
  return {
    max_abs = found.max_abs,
    max_rel = found.max_rel,
    rel_l2 = found.error_squares > 0 and math.sqrt(found.error_squares / found.expected_squares) or 0.0,
    cosine = math.max(-1.0, math.min(cosine, 1.0)),
    nans = 0,
  }
end

---Class 7 is no nearer to class 8 than to class 90, so each label counts as a one-hot vector.
---@param wrong number the share of labels that differ
---@return Measures
local function of_labels(wrong)
  return {
    max_abs = wrong > 0 and 1.0 or 0.0,
    max_rel = wrong > 0 and math.huge or 0.0,
    rel_l2 = math.sqrt(2 * wrong),
    cosine = 1 - wrong,
    nans = 0,
  }
end

---@param actual SourceTensor of floats
---@param expected SourceTensor
---@param reading Reading
---@return number? share nil if there is nothing to choose between
local function argmax_agreement(actual, expected, reading)
  local shape, count = actual.shape, list.product(actual.shape)
  local axis = #shape >= 4 and shape[2] > 1 and not reading.is_channels_last and 2 or #shape
  if count == 0 then
    return 1.0
  elseif axis == 0 or shape[axis] == 1 then
    return nil
  end
  local classes, stride = shape[axis], list.product(shape, axis + 1)
  return compare.same_choices(actual.data, actual.dtype, expected.data, expected.dtype, classes, stride)
    / (count // classes)
end

---@param tensor SourceTensor
---@return Buffer
local function first_element(tensor)
  return tensor.data:slice(0, dtypes[tensor.dtype].bytes)
end

---@param actual SourceTensor
---@param expected SourceTensor
---@param reading Reading? without one, the elements are numbers and there is no `argmax_agreement`
---@return Measures
function metrics.measure(actual, expected, reading)
  if not list.equal(actual.shape, expected.shape) then
    local shapes = "the shape is %s, and the reference's %s"
    return undefined(shapes:format(wording.shape(actual.shape), wording.shape(expected.shape)), 0)
  end
  local found = compare.differences(actual.data, actual.dtype, expected.data, expected.dtype)
  if found.nans > 0 then
    local theirs = metrics.range(expected).nans
    local problem = theirs > 0 and "the reference has " .. wording.count(theirs, "NaN")
    return undefined(problem or wording.count(found.nans, "NaN"), found.nans)
  end
  local count, unequal = math.max(list.product(actual.shape), 1), found.unequal
  if reading and reading.labels == "first" then
    local ours, theirs = first_element(actual), first_element(expected)
    count, unequal = 1, compare.differences(ours, actual.dtype, theirs, expected.dtype).unequal
  end
  local measures = reading and reading.labels and of_labels(unequal / count) or of_numbers(found)
  if reading and dtypes[actual.dtype].kind == "float" then
    measures.argmax_agreement = argmax_agreement(actual, expected, reading)
  elseif reading then
    measures.argmax_agreement = (count - unequal) / count
  end
  measures.identical = (found.same_bits or actual.dtype ~= expected.dtype and found.unequal == 0) and 1 or 0
  return measures
end

---@param a integer[]
---@param b integer[]
---@param varying integer[] axes, from 0
---@return boolean whether the shapes differ in none but those
function metrics.are_comparable(a, b, varying)
  return #a == #b
    and list.all(list.range(1, #a), function(axis)
      return a[axis] == b[axis] or list.index_of(varying, axis - 1) ~= nil
    end)
end

---@param tensor SourceTensor
---@return {least: number?, most: number?, nans: integer, infinities: integer} range of the finite values
function metrics.range(tensor)
  return compare.range(tensor.data, tensor.dtype)
end

---@param metric string
---@param value number
---@param other number
---@return boolean
function metrics.is_worse(metric, value, other)
  if value ~= value or other ~= other then
    return other == other
  elseif IS_ERROR[metric] then
    return value > other
  end
  return value < other
end

---@param metric string
---@param value number
---@return string
function metrics.show(metric, value)
  if metric == "identical" then
    return value == 1 and "yes" or "no"
  elseif value ~= value then
    return "NaN"
  elseif IS_ERROR[metric] then
    return ("%.4g"):format(value)
  end
  local gap = 1 - value -- just below 1 must not read as 1
  return gap > 0 and gap < 1e-6 and ("1-%.2g"):format(gap) or ("%.7g"):format(value)
end

return metrics
