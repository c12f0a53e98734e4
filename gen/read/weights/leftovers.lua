-- Looks for the traces of a checkpoint's tensors that an ONNX model has no name for. An exporter may have
-- merged, folded or dropped them, and the model would then mix old weights with new ones.

local errors = require("base.errors")
local evaluator = require("evaluator")
local host = require("host")
local list = require("base.list")
local wording = require("base.wording")

local leftovers = {}

---@param tensor SourceTensor
---@return boolean
local function is_float(tensor)
  return tensor.dtype:find("float") ~= nil
end

---@param given SourceTensor
---@param held SourceTensor
---@return boolean whether they have the same elements, in the type of the one that is held
function leftovers.same_values(given, held)
  local data = assert(given.data)
  if given.dtype ~= held.dtype and is_float(given) and is_float(held) then
    data = evaluator.convert(data, given.dtype, held.dtype)
  end
  return data:size() == held.data:size() and host.sha256(data) == host.sha256(assert(held.data))
end

---@param tensor SourceTensor
---@return integer[] sizes other than 1
local function long_axes(tensor)
  return list.without(tensor.shape, { 1 })
end

---@param name string
---@return string? layer "fc" for "fc.bias"
local function layer_of(name)
  return name:match("^(.*)[./]")
end

---@param tensor SourceTensor
---@return string[] keys one of which outlasts a reshape, a transposition, a slice or a join
local function likenesses(tensor)
  local count, axes = list.product(tensor.shape), long_axes(tensor)
  if not is_float(tensor) then
    return { count > 1 and tensor.dtype .. count or nil }
  end
  return list.join(
    { "count " .. count },
    list.map(#axes > 1 and axes or {}, function(size)
      return "axis " .. size
    end)
  )
end

---@class Traces
---@field holders table<string, {name: string, tensor: SourceTensor, cause: string}[]> by likeness or shape
---@field layers table<string, string> a weight that was taken, by its layer
---@field channels table<integer, string> a matrix or a filter that was taken, by the size of each axis

---@param slots Slot[]
---@param taken table<Slot, SourceTensor>
---@return Traces
local function gather(slots, taken)
  local traces = { holders = {}, layers = {}, channels = {} }
  local function hold(key, slot, cause)
    list.append_at(
      traces.holders,
      key,
      { name = slot.name, tensor = taken[slot] or slot.exported, cause = cause }
    )
  end
  for _, slot in ipairs(slots) do
    if taken[slot] then
      local axes = long_axes(slot.exported)
      traces.layers[layer_of(slot.name) or ""] = slot.name
      for _, size in ipairs(#axes > 1 and axes or {}) do
        traces.channels[size] = slot.name
      end
      if slot.uses > 1 then
        hold(
          wording.shape(slot.exported.shape),
          slot,
          "merged it with a weight that several nodes read, such as %s"
        )
      end
    elseif not (slot.source or slot.is_scale) then
      for _, key in ipairs(likenesses(slot.exported)) do
        hold(key, slot, "folded it into a constant that keeps its old values, such as %s")
      end
    end
  end
  return traces
end

---@param name string
---@param tensor SourceTensor
---@param traces Traces
---@param spare_layers table<string, boolean> those that the model lacks whole, such as a head for training
---@return string? cause what the export may have done with it
local function fate(name, tensor, traces, spare_layers)
  local is_held = false
  for _, key in ipairs(list.join({ wording.shape(tensor.shape) }, likenesses(tensor))) do
    for _, holder in ipairs(not (is_held and key:find("^axis")) and traces.holders[key] or {}) do
      if is_float(holder.tensor) == is_float(tensor) then
        if not leftovers.same_values(tensor, holder.tensor) then
          return holder.cause:format(errors.quote(holder.name))
        end
        is_held = true
      end
    end
  end
  local layer, axes = layer_of(name), long_axes(tensor)
  if is_held or not is_float(tensor) then
    return nil
  elseif traces.layers[layer] then
    return ("dropped it from the layer of %s"):format(errors.quote(traces.layers[layer]))
  elseif #axes == 1 and traces.channels[axes[1]] and not spare_layers[layer] then
    return ("folded it into a weight such as %s"):format(errors.quote(traces.channels[axes[1]]))
  end
end

---@param file Safetensors
---@param slots Slot[]
---@param taken table<Slot, SourceTensor> what the slots got from the file, directly or through an Identity
---@param report fun(problem: string?)
function leftovers.check(file, slots, taken, report)
  local is_named, spare_layers = list.inverse(list.names(slots)), {}
  local names = list.filter(file.names, function(name)
    return not is_named[name] and file:has(name) and file:can_read(name)
  end)
  for _, name in ipairs(names) do
    if #long_axes(assert(file:tensor(name))) > 1 then
      spare_layers[layer_of(name) or ""] = true
    end
  end
  local traces = gather(slots, taken)
  local unused = "the graph has no tensor %s, and the export may have %s; if the network does not use it, "
    .. "take it out of the file"
  for _, name in ipairs(names) do
    local cause = fate(name, assert(file:tensor(name)), traces, spare_layers)
    report(cause and unused:format(errors.quote(name), cause))
  end
end

return leftovers
