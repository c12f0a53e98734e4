-- The readers under test. Each input is saved as `file`, and ingot gets the command line that `words` gives.

local arguments = require("cli.arguments")
local fuzzer = require("fuzzer")
local json = require("base.json")
local list = require("base.list")
local mutate_flags = require("mutators.flags")
local mutate_json = require("mutators.json")
local mutate_onnx = require("mutators.onnx")
local mutate_text = require("mutators.text")
local mutate_tflite = require("mutators.tflite")
local outputs = require("build.outputs")
local pool = require("mutators.pool")
local resolver = require("options.settings")
local runtime = require("build.runtime")
local safetensors = require("read.weights.safetensors")
local schema = require("cli.schema")
local source = require("build.source")
local temp_folder = require("build.temp_folder")
local tensor_files = require("read.tensor_files")
local tiling = require("tools.tiling")

runtime.write = function() end -- the same for every model

local COMMANDS = list.map(
  { "build", "inspect", "verify", "tune", "ab", "knobs", "reproduce", "diff" },
  function(name)
    return require("cli." .. name)
  end
)

---Goes as far as the command can without running a program or writing its output folder.
local function run_parsed(command, model, given, operands)
  if operands then
    return resolver.without_model(schema, command.name, operands, given)
  end
  local settings, record = resolver.resolve(schema, command.name, model, given)
  if command.name == "build" and not settings.all then
    local imported = source.read(settings)
    local temp <close> = temp_folder.open()
    source.refuse_problems(imported, settings)
    outputs.write(temp, imported, settings, record, tiling.plan(imported.graph, settings))
  elseif command.name == "inspect" or command.name == "knobs" then
    local result = command.run(settings, record)
    json.encode(result)
    command.describe(result)
  end
end

local parsed = {}

---Parsing takes longer than a small build, so it is done once for each command line.
local function run(words)
  parsed[words] = parsed[words] or { arguments.parse(COMMANDS, words) }
  run_parsed(table.unpack(parsed[words], 1, 4))
end

---@param lines string[] command lines
---@return fun(input: string): string[] one of them, by the input's size
local function one_of(lines)
  local choices = list.map(lines, function(line)
    local words = {}
    for word in line:gmatch("%S+") do
      words[#words + 1] = word
    end
    return words
  end)
  return function(input)
    return choices[#input % #choices + 1]
  end
end

---@param layout string of a file's start, for `string.pack`: a magic, and a header with its length
---@param mutate fun(header: string): string?
---@return fun(input: string): string?
local function in_header(layout, mutate)
  return function(input)
    local is_whole, magic, header, rest = pcall(string.unpack, layout, input)
    header = is_whole and mutate(header)
    return header and string.pack(layout, magic, header:sub(1, 0xffff)) .. input:sub(rest)
  end
end

---@param text string
---@return string[] its lines
local function words_of(text)
  local words = {}
  for word in text:gsub("%z", ""):gmatch("([^\n]*)\n") do -- a command line cannot hold a zero byte
    words[#words + 1] = word
  end
  return words
end

local function run_once(words)
  run_parsed(arguments.parse(COMMANDS, words))
end

---@param start string[] of a command line
---@return table a reader of flags with their values, of which only the values change
local function values_after(start)
  return {
    file = "input.txt",
    words = function(input)
      return list.join(start, words_of(input))
    end,
    run = run_once,
    mutate = function(input)
      local words = words_of(input)
      local place = 2 * math.random(math.max(1, #words // 2))
      local function other_number(digits)
        return math.random(4) == 1 and pool.integer(math.tointeger(tonumber(digits)) or 0) or nil
      end
      local word = words[place] or ""
      words[place] = math.random(2) == 1 and word:gsub("%d+", other_number)
        or mutate_text(word):gsub("\n", "")
      return table.concat(words, "\n") .. "\n"
    end,
  }
end

local PARTITIONING = " --experimental_enable_jit_executor_v2=true"

return {
  onnx = {
    file = "input.onnx",
    words = one_of({
      "build input.onnx --no_compile --target avx2",
      "build input.onnx --no_compile --target generic --exact",
      "build input.onnx --no_compile --target neon --precision_mode_v2 mixed_float16",
      "build input.onnx --no_compile --target avx512" .. PARTITIONING,
      "build input.onnx --no_compile --target avx2 --enable_autofuse false" .. PARTITIONING,
      "build input.onnx --no_compile --target avx2 --precision_mode_v2 fp16",
      "inspect input.onnx" .. PARTITIONING,
    }),
    run = run,
    mutate = mutate_onnx,
  },
  trees = {
    file = "input.onnx",
    words = one_of({
      "build input.onnx --no_compile --target avx2",
      "build input.onnx --no_compile --target generic",
      "inspect input.onnx",
    }),
    run = run,
    mutate = mutate_onnx,
  },
  tflite = {
    file = "input.tflite",
    words = one_of({
      "build input.tflite --no_compile --target avx2",
      "build input.tflite --no_compile --target cortex_m4",
      "inspect input.tflite --target generic",
    }),
    run = run,
    mutate = mutate_tflite,
  },
  description = {
    file = "input.json",
    words = one_of({
      "build input.json --no_compile",
      "build input.json --no_compile --seeded_weights",
      "inspect input.json --seeded_weights",
      "inspect input.json",
      "knobs input.json",
    }),
    run = run,
    mutate = mutate_json,
  },
  safetensors = {
    file = "input.safetensors",
    words = one_of({
      "inspect net.onnx --weights_file input.safetensors",
      "inspect net.json --weights_file input.safetensors",
    }),
    run = function(words)
      local file = safetensors.open("input.safetensors")
      for _, name in ipairs(file.names) do
        file:tensor(name)
      end
      run(words)
    end,
    mutate = in_header("<c0s8", mutate_json),
  },
  mixlist = {
    file = "input.json",
    words = one_of({
      "inspect layers.onnx --precision_mode_v2 mixed_float16 --modify_mixlist input.json",
      "inspect layers.onnx --precision_mode_v2 mixed_hif8 --modify_mixlist input.json",
    }),
    run = run,
    mutate = mutate_json,
  },
  dtypes = {
    file = "input.cfg",
    words = (function()
      local op_info = one_of({ "inspect layers.onnx --precision_mode_v2 mixed_float16 --op_info input.cfg" })
      local rules = one_of({ "inspect layers.onnx --customize_dtypes input.cfg" })
      local names = one_of({ "inspect layers.onnx --precision_mode_v2 fp16 --keep_dtype input.cfg" })
      return function(input)
        return (input:find("^%s*{") and op_info or input:lower():find("putdtype") and rules or names)(input)
      end
    end)(),
    run = run,
    mutate = function(input)
      return mutate_json(input) or mutate_text(input)
    end,
  },
  flags = {
    file = "input.txt",
    words = words_of,
    run = run_once,
    mutate = mutate_flags,
  },
  ranges = values_after({ "build", "ranged.onnx", "--no_compile", "--target", "avx2" }),
  globs = values_after({ "inspect", "cached.onnx", "--dim", "new=1..4", "--dim", "past=0..9" }),
  calibration = {
    file = "input.json",
    words = one_of({
      "build head.onnx --no_compile --target avx2 --precision mixed_int8 --calibration input.json",
      "inspect head.onnx --target neon_dot --precision mixed_int8 --calibration input.json",
    }),
    run = run,
    mutate = mutate_json,
  },
  npy = {
    file = "input.npy",
    words = one_of({ "inspect open.onnx --const_input x=input.npy" }),
    run = function(words, input)
      fuzzer.read_npy_in_runtime(input)
      tensor_files.read("input.npy")
      run(words)
    end,
    mutate = in_header("<c8s2", mutate_text),
  },
}
