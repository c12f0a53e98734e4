-- Gives a graph's weights their data from a safetensors file, by name.

local dtypes = require("ir.dtypes")
local errors = require("base.errors")
local evaluator = require("evaluator")
local host = require("host")
local leftovers = require("read.weights.leftovers")
local list = require("base.list")
local paths = require("base.paths")
local safetensors = require("read.weights.safetensors")
local slots = require("read.weights.slots")
local wording = require("base.wording")

local weights = {}

local MOST_PROBLEMS = 10

---@param name string
---@param file Safetensors
---@return string
local function hint(name, file)
  -- Checkpoints of wrapped models have every name under a prefix such as "module.".
  local longer = list.find(file.names, function(candidate)
    return candidate:sub(-#name - 1) == "." .. name
  end)
  return longer and (" (it has %s)"):format(errors.quote(longer)) or wording.suggestion(name, file.names)
end

---@param wanted WantedWeight
---@param file Safetensors
---@return string? problem
local function fill(wanted, file)
  local needed, stored = wanted.tensor, file:tensor(wanted.name)
  local name, shape = errors.quote(wanted.name), wording.shape(needed.shape)
  local user = wanted.line and ("line %d of the description"):format(wanted.line) or "the graph"
  if not stored then
    return ("the weight %s is missing%s; %s needs it, with the shape %s"):format(
      name,
      hint(wanted.name, file),
      user,
      shape
    )
  elseif not list.equal(stored.shape, needed.shape) then
    return ("the weight %s has the shape %s, but %s needs %s"):format(
      name,
      wording.shape(stored.shape),
      user,
      shape
    )
  elseif stored.dtype == needed.dtype then
    needed.data = stored.data
  elseif dtypes[stored.dtype].kind == "float" and dtypes[needed.dtype].kind == "float" then
    local overflows
    needed.data, overflows = evaluator.convert(assert(stored.data), stored.dtype, needed.dtype)
    return overflows > 0
        and ("the weight %s has values too large for %s, which %s needs"):format(name, needed.dtype, user)
      or nil
  else
    return ("the weight %s is %s, but %s needs %s"):format(name, stored.dtype, user, needed.dtype)
  end
end

---An Identity that the file has no tensor for follows its source. That is right for a second name of one
---weight, and wrong for a second weight that was equal at the export.
---@param slot Slot
---@param new SourceTensor its source's
---@param file Safetensors
---@return boolean
local function may_follow(slot, new, file)
  local source = assert(slot.source)
  return source.uses == 1
    or slot.is_output
    or file.ties[slot.name] == source.name
    or leftovers.same_values(new, slot.exported)
end

---@param graph SourceGraph from an ONNX file
---@param file Safetensors
---@param report fun(problem: string?)
---@return boolean has_weights
local function replace(graph, file, report)
  local found, taken = slots.of(graph), {}
  for _, slot in ipairs(found) do
    if slot.source and file:has(slot.name) then
      slot.source.uses = slot.source.uses - 1
    end
  end
  local has_weights, is_whole = false, true
  for _, slot in ipairs(found) do
    local tensor, new = { dtype = slot.exported.dtype, shape = slot.exported.shape }, taken[slot.source]
    local is_learnt = tensor.dtype:find("float") and list.product(tensor.shape) > 1 and not slot.is_scale
    if file:has(slot.name) or slot.is_initializer and is_learnt then
      local problem = fill({ name = slot.name, tensor = tensor }, file)
      report(problem)
      slot.put(tensor)
      taken[slot], has_weights, is_whole = not problem and tensor or nil, true, is_whole and not problem
    elseif new and may_follow(slot, new, file) then
      taken[slot] = new
    elseif new then
      local merged = "the weight %s is missing, and the export merged it with %s; if the two are tied, "
        .. "store the tensor under both names"
      report(merged:format(errors.quote(slot.name), errors.quote(slot.source.name)))
    end
  end
  if has_weights and is_whole then
    leftovers.check(file, found, taken, report)
  end
  return has_weights
end

---The caller puts the file's name in front of an error.
---@param path string
---@param graph SourceGraph sorted
---@param wanted WantedWeight[]? of a written-out graph
---@return {file: string, sha256: string}
function weights.load(path, graph, wanted)
  local file, problems = safetensors.open(path), {}
  local function refuse()
    local remedy = wanted and "give this network's own checkpoint, or correct the description"
      or "an export merges, folds and renames weights, so export the network again with this checkpoint"
    errors.input("the weights do not fit the graph; %s:\n  %s", remedy, table.concat(problems, "\n  "))
  end
  local function report(problem)
    if problem and #problems == MOST_PROBLEMS then
      problems[#problems + 1] = "the rest were not checked"
      refuse()
    end
    problems[#problems + 1] = problem
  end
  for _, weight in ipairs(wanted or {}) do
    report(fill(weight, file))
  end
  if wanted and #wanted == 0 or not wanted and not replace(graph, file, report) then
    errors.input("the graph has no weights to take from this file; drop it")
  elseif #problems > 0 then
    refuse()
  end
  return { file = paths.base_name(path), sha256 = host.sha256(file.contents) }
end

return weights
