-- Finds the samples in a folder, and which file is which input or expected output. It opens no file.

local errors = require("base.errors")
local files = require("host.files")
local list = require("base.list")
local paths = require("base.paths")
local tensor_files = require("read.tensor_files")
local twin_files = require("tools.verify.twin_files")
local wording = require("base.wording")

local sample_folder = {}

---@class SampleFiles
---@field name string the path of its folder, or of its one input
---@field inputs string[]
---@field state string[]? of a frame, in the order of the pairs
---@field expected string[]?

---@class SampleSearch
---@field inputs string[] the model's
---@field outputs string[]
---@field outputs_are_numbered boolean false where the numbers of a user's files would mean other outputs
---@field takes_images boolean
---@field skipped string[]
---@field without_inputs string? a folder that has only outputs
local Search = {}
Search.__index = Search

local DEEPEST = 2
local IMAGES = { png = true, jpg = true, jpeg = true }
-- Nobody would take these for samples, so they are skipped without a word.
local OTHERS = { "", "onnx", "tflite", "txt", "md", "json", "csv", "py", "db", "ini" }

---@param name string
---@return string key that sorts 2 before 10
local function natural_key(name)
  local padded = name:gsub("%d+", function(digits)
    return ("0"):rep(20 - #digits) .. digits
  end)
  return padded .. "\0" .. name
end

---@param path string
---@return string
local function stem_of(path)
  return (paths.base_name(path):gsub("%.%w+$", ""))
end

---@param folder string
---@return boolean whether it is one sample, whose numbers count the model's inputs and outputs
local function is_onnx_set(folder)
  return folder:find("test_data_set_%d+/*$") ~= nil
end

---@param path string
---@param side "input"|"output"
---@return integer? number K of input_K
local function number_of(path, side)
  local stem = stem_of(path):lower()
  return stem == side and 0 or math.tointeger(tonumber(stem:match("^" .. side .. "_?(%d+)$") or ""))
end

---@param candidates string[] paths
---@param name string a tensor's
---@return string? path
local function named(candidates, name)
  return list.find(candidates, function(path)
    return stem_of(path) == name or stem_of(path) == name:gsub("[/:]", "_")
  end)
end

---@param candidates string[] paths
---@param side "input"|"output"
---@param number integer?
---@return string? path
local function numbered(candidates, side, number)
  local found = list.filter(candidates, function(path)
    return number and number_of(path, side) == number
  end)
  if found[2] then
    errors.input("%s and %s are the same %s; keep one", errors.quote(found[1]), errors.quote(found[2]), side)
  end
  return found[1]
end

---Keras calls a model's first input input_1, so a file with the number 0 is what tells numbers from names.
---@param candidates string[] paths
---@param side "input"|"output"
---@param names string[] of the model's tensors
---@param may_number boolean
---@return table<integer, string> paths by the tensor's place
local function match(candidates, side, names, may_number)
  local first, matched = may_number and numbered(candidates, side, 0), {}
  local by_number = first and not list.index_of(names, stem_of(first))
  for index, name in ipairs(names) do
    local own = may_number and numbered(candidates, side, index - 1) or nil
    local by_name = named(candidates, name)
    matched[index] = by_number and own
      or by_name
      or own and not list.index_of(names, stem_of(own)) and own
      or nil
  end
  local surplus = by_number and numbered(candidates, side, #names)
  if surplus then
    local many = "%s: the model has only %s, %s; name each file after its %s"
    errors.input(many, errors.plain(surplus), wording.count(#names, side), wording.names(names), side)
  end
  return matched
end

---@param folder string
---@param side "input"|"output"
---@param names string[]
---@param matched table<integer, string>
---@return string[] matched
local function require_all(folder, side, names, matched)
  for index, name in ipairs(names) do
    if not matched[index] then
      local missing = "%s: no file gives the %s %s; add %s_%d.npy, or a file of that name"
      errors.input(missing, errors.plain(folder), side, errors.quote(name), side, index - 1)
    end
  end
  return matched
end

---@param folder string
---@return string[] candidates the files that may belong to a sample, in natural order
---@return string[] folders
function Search:entries(folder)
  local names, reason = files.list(folder)
  if not names then
    errors.input(
      "%s: cannot read the folder (%s); check its path and permissions",
      errors.plain(folder),
      reason
    )
  end
  local by_key, candidates, folders = {}, {}, {}
  for _, name in ipairs(names or {}) do
    by_key[natural_key(name)] = not name:find("^%.") and name ~= "__MACOSX" and name or nil
  end
  for _, key in ipairs(list.sorted_keys(by_key)) do
    local path = folder:gsub("/+$", "") .. "/" .. by_key[key]
    local status, extension = files.status(path), paths.extension(by_key[key])
    if status and status.kind == "folder" then
      folders[#folders + 1] = path
    elseif tensor_files.EXTENSIONS[extension] or self.takes_images and IMAGES[extension] then
      candidates[#candidates + 1] = path
    elseif not list.index_of(OTHERS, extension) then
      self.skipped[#self.skipped + 1] = path
    end
  end
  return candidates, folders
end

---For a model with one input: each file is a sample, and output_K is what input_K should give.
---@param inputs string[]
---@param outputs string[]
---@return SampleFiles[]
function Search:one_for_each(inputs, outputs)
  local output_of, is_paired = {}, {}
  for _, path in ipairs(self.outputs_are_numbered and #self.outputs == 1 and outputs or {}) do
    output_of[number_of(path, "output") or path] = path
  end
  local samples = list.map(inputs, function(path)
    local expected = output_of[number_of(path, "input")]
    is_paired[expected or path] = true
    return { name = path, inputs = { path }, expected = expected and { expected } }
  end)
  for _, path in ipairs(outputs) do
    if not is_paired[path] then
      local loose = "%s: it is unclear which sample this output belongs to; give each sample a folder"
      errors.input(loose, errors.plain(path))
    end
  end
  return samples
end

---@param folder string
---@param candidates string[] its files
---@param depth integer below the folder that the user named
---@return SampleFiles[]
function Search:among(folder, candidates, depth)
  local outputs = list.filter(candidates, function(path)
    local is_output = number_of(path, "output")
      or list.find(self.outputs, function(name)
        return named({ path }, name) and not list.index_of(self.inputs, name)
      end)
    return is_output and not IMAGES[paths.extension(path)]
  end)
  local others = outputs[1] and list.without(candidates, outputs) or candidates
  if #others == 0 and (#self.inputs > 0 or #outputs == 0) then
    list.extend(self.skipped, outputs)
    self.without_inputs = self.without_inputs or outputs[1] and folder
    return {}
  end
  local inputs
  if #self.inputs == 1 and not (is_onnx_set(folder) and numbered(others, "input", 0)) then
    local series = list.filter(others, function(path)
      return number_of(path, "input")
    end)
    local own = #others == 1 and others[1] or #series <= 1 and (named(others, self.inputs[1]) or series[1])
    local is_pair = own
      and #outputs == 1
      and (number_of(own, "input") or 0) == number_of(outputs[1], "output")
    if
      not own
      or not outputs[1] and (depth == 0 or #others == 1)
      or is_pair and number_of(outputs[1], "output") > 0
    then
      return self:one_for_each(others, outputs)
    end
    inputs = { own }
  else
    inputs = require_all(folder, "input", self.inputs, match(others, "input", self.inputs, true))
  end
  local matched = match(outputs, "output", self.outputs, self.outputs_are_numbered)
  local expected = next(matched) and require_all(folder, "output", self.outputs, matched) or nil
  list.extend(self.skipped, list.without(candidates, list.join(inputs, expected or {})))
  return { { name = folder, inputs = inputs, expected = expected } }
end

---@param folder string
---@param depth integer
---@return SampleFiles[]
function Search:under(folder, depth)
  local candidates, folders = self:entries(folder)
  local nested = {}
  for _, path in ipairs(depth < DEEPEST and folders or {}) do
    list.extend(nested, self:under(path, depth + 1))
  end
  list.extend(self.skipped, depth < DEEPEST and {} or folders)
  if not nested[1] then
    return self:among(folder, candidates, depth)
  elseif candidates[1] and not nested[1].name:find("test_data_set_%d+") then
    local both = "%s: samples lie both in it, as %s, and below it, as %s; move one kind away"
    errors.input(both, errors.plain(folder), errors.quote(candidates[1]), errors.quote(nested[1].name))
  end
  list.extend(self.skipped, candidates)
  return nested
end

---@param path string a folder, or one file for a model with one input
---@param graph SourceGraph
---@param settings Settings
---@return SampleFiles[] samples at least one; all or none have expected outputs
function sample_folder.find(path, graph, settings)
  local status = files.status(path)
  if status and status.kind == "file" and #graph.inputs == 1 then
    return { { name = path, inputs = { path } } }
  end
  local search = setmetatable({
    inputs = list.names(graph.inputs),
    outputs = list.names(graph.outputs),
    outputs_are_numbered = #settings.cut_at == 0,
    takes_images = settings.image ~= nil,
    skipped = {},
  }, Search)
  local samples, skipped = search:under(path, 0), search.skipped
  if #graph.inputs == 1 and samples[1] and not samples[1].expected then
    local twins
    samples, twins = twin_files.pair(path, samples, search)
    skipped, search.without_inputs = list.without(skipped, twins), nil
  end
  local image = not settings.image
    and list.find(skipped, function(file)
      return IMAGES[paths.extension(file)]
    end)
  if not samples[1] and image then
    local tensors = "%s: the model takes tensors; give it an image section, or save .npy files"
    errors.input(tensors, errors.plain(image))
  elseif not samples[1] then
    errors.input(
      "%s: the folder holds no sample%s; fill it with %s, or a folder for each sample (docs/accuracy.md)",
      errors.plain(path),
      skipped[1] and ", only " .. wording.names(skipped) or "",
      settings.image and "PNG or JPEG images" or ".npy files"
    )
  elseif search.without_inputs and samples[1].expected then
    require_all(search.without_inputs, "input", search.inputs, {})
  elseif skipped[1] then
    errors.notice("these belong to no sample, and are skipped: %s", wording.names(skipped))
  end
  for _, sample in ipairs(samples) do
    if (sample.expected == nil) ~= (samples[1].expected == nil) then
      local with, without = table.unpack(sample.expected and { sample, samples[1] } or { samples[1], sample })
      local mixed = "%s has expected outputs, but %s has none; give them for every sample or for none"
      errors.input(mixed, errors.quote(with.name), errors.quote(without.name))
    end
  end
  return samples
end

return sample_folder
