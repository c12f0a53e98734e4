-- Pairs an expected output with its input where one word tells their paths apart, as inputs/7.npy and
-- outputs/7.npy. Taken for more samples, such outputs would let a wrong build pass.

local errors = require("base.errors")
local list = require("base.list")
local paths = require("base.paths")

local twin_files = {}

local INPUT_WORDS = { "in", "input", "inputs" }
local OUTPUT_WORDS = { "out", "output", "outputs", "expected", "golden" }
local HAS_HEADER = { npy = true, pb = true }

---@param path string below the user's folder
---@param search SampleSearch
---@return string key the same for twins
---@return boolean is_output
local function read_path(path, search)
  local rest, is_output = {}, false
  for digits_or_letters in path:gsub("%.%w+$", ""):gsub("%d+", " %0 "):gmatch("[^%p%s]+") do
    local word = digits_or_letters:lower()
    if not (list.index_of(INPUT_WORDS, word) or word == search.inputs[1]:lower()) then
      local says_output = list.index_of(OUTPUT_WORDS, word) ~= nil or word == search.outputs[1]:lower()
      is_output = is_output or says_output
      rest[#rest + 1] = not says_output and word or nil
    end
  end
  return table.concat(rest, " "), is_output
end

---@param folder string the user's
---@param samples SampleFiles[] of a model with one input, without expected outputs
---@param search SampleSearch
---@return SampleFiles[] samples without those that were outputs
---@return string[] outputs the files that have become expected outputs
function twin_files.pair(folder, samples, search)
  local start, sample_of, is_twin, twins = #folder:gsub("/+$", "") + 2, {}, {}, {}
  local inputs = list.map(samples, function(sample)
    local key, is_output = read_path(sample.inputs[1]:sub(start), search)
    sample_of[key] = not is_output and sample or sample_of[key]
    return sample.inputs[1]
  end)
  for _, path in ipairs(list.join(inputs, search.skipped)) do
    local key, is_output = read_path(path:sub(start), search)
    local sample = is_output and HAS_HEADER[paths.extension(path)] and sample_of[key]
    if sample and search.outputs_are_numbered and (sample.expected or search.outputs[2]) then
      local unclear = "%s: it is unclear which output of %s this is; give each sample a folder, "
        .. "and name each file after its tensor"
      errors.input(unclear, errors.plain(path), errors.quote(sample.name))
    elseif sample and search.outputs_are_numbered then
      sample.expected, twins[#twins + 1] = { path }, path
    elseif sample and not list.index_of(search.skipped, path) then
      search.skipped[#search.skipped + 1] = path -- of the whole model, which --cut_at has cut
    end
    is_twin[path] = sample
  end
  return list.filter(samples, function(sample)
    return not is_twin[sample.inputs[1]]
  end), twins
end

return twin_files
