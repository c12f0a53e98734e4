-- The settings of the model, the target, the output and the toolchain.

local compiler = require("options.compiler")
local descriptions = require("options.description")
local cross = require("options.cross")
local errors = require("base.errors")
local host = require("host")
local is_later = require("options.sources").is_later
local limits = require("base.limits")
local list = require("base.list")
local model_name = require("options.model_name")
local parsers = require("options.parsers")
local paths = require("base.paths")
local public_words = require("options.public_words")
local wording = require("base.wording")

---@class Settings: AccuracyFlags, FusionFlags, GearFlags, ImageFlags
---@field command string
---@field request {schema: Schema, model: string?, given: GivenSettings} what the settings were resolved from
---@field model string the path that the user gave
---@field description Description? if the model is one
---@field config string "default" for a model without configurations
---@field entry string? the one that is taken as the model
---@field graph string?
---@field weights_file string?
---@field seeded_weights boolean
---@field all boolean
---@field jobs integer
---@field builds {name: string, words: string[]}[] only with `all`, when nothing else is resolved
---@field knob string[]
---@field knobs KnobSettings
---@field precision PrecisionSettings
---@field name string
---@field target string an architecture, or targets with commas between them; never "native"
---@field folder string
---@field fma boolean
---@field cc string[]
---@field cflags string[]
---@field system SystemName
---@field static boolean
---@field shared boolean
---@field no_binary boolean
---@field no_compile boolean
---@field depfile string?
---@field fingerprint boolean
---@field max_threads integer
---@field max_ram integer?
---@field io_in_workspace boolean
---@field whole_map_bytes integer? no flag: in an attempt to meet `max_ram`, larger maps go in bands
---@field weights "auto"|"inline"|"incbin"|"external"
---@field input_shape {name: string, shape: GivenSize[]}[]
---@field dim {name: string, size: GivenSize}[]
---@field const_input {name: string, file: string}[]
---@field cut_at string[]
---@field state string[]
---@field state_type string?
---@field last_row string[]
---@field exact boolean
---@field input_format string
---@field log "debug"|"info"|"warning"|"error"|"null"
---@field dump_after string?
---@field json boolean
---@field ignore_env boolean
---@field operands string[] of a command that takes no MODEL
---@field from_source boolean
---@field inputs string[]

local COMPILING = { "build", "verify", "tune", "ab" }
local FOLDER_SUFFIXES = { verify = "-layers", tune = "-tuned" }

---@param choice "auto"|"on"|"off"
---@param earlier Settings
---@param origins Origins
---@return boolean
local function resolve_fma(choice, earlier, origins)
  if earlier.target ~= "generic" then
    if origins.fma.source ~= "default" and not is_later(origins.target.source, origins.fma.source) then
      local fixed = "the target %s leaves no choice of FMA; drop the flag, or add --target generic"
      errors.input(fixed, earlier.target)
    end
    return not earlier.target:find("generic") -- in a list it is for the CPUs that run nothing else
  end
  local fma = choice == "on" or choice == "auto" and host.cpu_has("fma")
  if not fma and (host.machine == "x86_64" or host.machine:find("^i%d86$")) then
    errors.notice(
      "generic code without FMA instructions is slow on x86; use --fma on if the CPU has them, "
        .. "or --target sse2"
    )
  end
  return fma
end

---@param given SystemName?
---@param earlier Settings
---@return SystemName
local function resolve_system(given, earlier)
  local named = cross.system(earlier)
  if given and named and given ~= named then
    errors.input(
      "the compiler is for %s, not %s; drop the flag, or name another compiler with --cc",
      named,
      given
    )
  elseif (given or named) == "macos" and earlier.static then
    errors.input("macOS has no static binaries; drop --static")
  end
  return given or named or "linux"
end

---@param name string?
---@param earlier Settings
---@return string?
local function resolve_entry(name, earlier)
  local names = list.names(earlier.description and earlier.description.entries or {})
  if name and not names[1] then
    errors.input("MODEL has no entries; drop the flag")
  elseif name and not list.index_of(names, name) then
    local unknown = "there is no entry %q%s; the description has %s"
    errors.input(unknown, name, wording.suggestion(name, names), wording.names(names))
  end
  return name
end

---@param vocabulary Vocabulary
---@return Setting[]
return function(vocabulary)
  local targets = list.join({ "native" }, vocabulary.targets)
  local parse_target = parsers.one_of(list.join(targets, vocabulary.architectures))
  return {
    {
      name = "model",
      argument = "FILE",
      help = "Another way to give MODEL.",
      parse = parsers.file,
      record = false,
    },
    {
      name = "config",
      argument = "NAME",
      help = "The configuration of a description. Default: its default_configuration.",
      parse = tostring,
      record = false, -- with the source of the description's choice instead
      resolve = function(name, earlier)
        if earlier.description then
          return earlier.description.configuration_name
        elseif name and name ~= descriptions.UNNAMED then
          errors.input("a model file has no configurations; name a JSON description, or drop the flag")
        end
        return descriptions.UNNAMED
      end,
      is_pinned = true,
      decides_graph = true,
    },
    {
      name = "entry",
      argument = "NAME",
      help = "Take one of a description's entries as a model by itself.",
      parse = tostring,
      described = false,
      resolve = resolve_entry,
      decides_graph = true,
    },
    {
      name = "all",
      help = "Build every configuration, each in a folder of its name; with -o, inside that folder.",
      only = { "build" },
      record = false,
    },
    {
      name = "jobs",
      flag = "-j",
      argument = "N",
      help = "With --all, how many configurations to build at once. Default: 1.",
      parse = parsers.count(limits.jobs),
      default = 1,
      only = { "build" },
      record = false,
      resolve = function(jobs, _, origins)
        if origins.jobs.source ~= "default" then
          errors.warning("-j has no effect without --all")
        end
        return jobs
      end,
    },
    {
      name = "graph",
      argument = "FILE",
      help = "An ONNX or TFLite file to take in place of a description's graph and weights.",
      parse = parsers.file,
      described = false,
      record = paths.base_name,
      resolve = function(path, earlier)
        if path and not earlier.description then
          errors.input("MODEL is no JSON description, so it has no graph to replace; drop the flag")
        elseif path and earlier.description.entries and not earlier.entry then
          errors.input("the description has entries; say with --entry which one's graph this is")
        end
        return path
      end,
    },
    {
      name = "weights_file",
      argument = "FILE",
      help = "A safetensors file to take the weights from, by name.",
      parse = parsers.file,
      described = false,
      record = paths.base_name,
    },
    {
      name = "seeded_weights",
      help = "Make up the weights of a written-out graph. The speed is real, and the outputs are not.",
      decides_graph = true,
      described = false,
      resolve = function(is_seeded, earlier)
        if is_seeded and earlier.weights_file then
          errors.input("--weights_file gives the weights too; keep one")
        end
        return is_seeded
      end,
    },
    {
      name = "name",
      argument = "NAME",
      help = "Stem of the output files and prefix of the C symbols. Default: from the model's file, "
        .. "or from its folder if the file is model.onnx or model.json.",
      parse = model_name.parse,
      only = { "build" },
      resolve = function(name, earlier)
        return name or model_name.from_path(earlier.model or "model")
      end,
      is_pinned = true,
    },
    {
      name = "system",
      argument = "SYSTEM",
      help = "What the compiler compiles for: linux, windows, macos. "
        .. "Default: the one that --cc or --cflags names, else linux.",
      parse = parsers.one_of({ "linux", "windows", "macos" }),
      resolve = resolve_system,
      is_pinned = true,
      only = COMPILING,
    },
    {
      name = "target",
      argument = "TARGET",
      help = ("Instruction set: %s. "):format(table.concat(targets, ", "))
        .. "With a list such as avx2,avx512, the build takes the best that the CPU runs; "
        .. ("%s stand for all of theirs. "):format(table.concat(vocabulary.architectures, " and "))
        .. "Default: native, the best that this CPU runs; "
        .. "with a compiler for Windows, macOS or another architecture, all of that architecture's.",
      parse = function(text)
        return table.concat(list.map(parsers.slots(text), parse_target), ",")
      end,
      default = "native",
      resolve = function(text, earlier, origins)
        local architecture, is_foreign = cross.architecture(earlier)
        if origins.target.source == "default" and (is_foreign or earlier.system ~= "linux") then
          text = architecture
        end
        return vocabulary.spell_targets(
          list.unique(parsers.slots((text:gsub("native", vocabulary.native_target))))
        )
      end,
      is_pinned = true,
      in_reference = false,
    },
    {
      name = "folder",
      flag = "-o",
      argument = "DIR",
      help = "Output folder. Default: build-out/NAME/CONFIG, or build-out/NAME/CONFIG-TARGET with --target. "
        .. "For the page of verify --layers and the files of tune, the default ends in -layers and -tuned.",
      parse = parsers.path,
      only = { "build", "verify", "tune" },
      record = false,
      resolve = function(folder, earlier, origins)
        local suffix = origins.target.source == "command line" and "-" .. earlier.target or ""
        suffix = suffix .. (FOLDER_SUFFIXES[earlier.command] or "")
        return folder or ("build-out/%s/%s%s"):format(earlier.name, earlier.config, suffix)
      end,
    },
    {
      name = "fma",
      argument = "CHOICE",
      help = "Whether generic code may use FMA instructions on x86: auto, on, off. "
        .. "The results are the same. Default: auto, on if this CPU has them.",
      parse = parsers.one_of({ "auto", "on", "off" }),
      default = "auto",
      resolve = resolve_fma,
      show = function(is_on)
        return is_on and "on" or "off"
      end,
      in_reference = false,
    },
    {
      name = "input_shape",
      argument = "SHAPES",
      help = 'Shapes of inputs with open dimensions, as in "image:1,3,224,224;mask:1,8". '
        .. "A size may be a range, as in 64~1024 or 64..1024.",
      parse = parsers.shapes,
      repeats = true,
      show = function(entry)
        return entry.name .. ":" .. table.concat(entry.shape, ",")
      end,
      decides_graph = true,
      in_reference = false,
    },
    {
      name = "dim",
      argument = "NAME=SIZE",
      help = "Size of a named dimension in all inputs, or its range, as in length=1..512, for each run to "
        .. "choose from. An input's first dimension is 1 by default.",
      parse = parsers.named_size("NAME=SIZE or NAME=LOW..HIGH", "batch=1 or length=1..512", true),
      repeats = true,
      show = parsers.show_named_size,
      decides_graph = true,
    },
    {
      name = "const_input",
      argument = "NAME=FILE",
      help = "Freeze an input as a constant, from a .npy, ONNX .pb or raw .bin file.",
      parse = parsers.named_file,
      per_entry = true,
      repeats = true,
      record = function(entries)
        return list.map(entries, function(entry)
          return { name = entry.name, file = paths.base_name(entry.file) }
        end)
      end,
    },
    {
      name = "cut_at",
      argument = "NAMES",
      help = 'Cut the graph at these tensors or outputs of nodes, as in "features;conv1:0".',
      parse = parsers.names,
      repeats = true,
      decides_graph = true,
    },
    {
      name = "state",
      argument = "OUTPUT:INPUT",
      help = "Carry an output into the next call's input, inside the workspace. The caller passes neither. "
        .. "Both may be globs, as in 'present.*:past_key_values.*'.",
      parse = parsers.state_pairs,
      per_entry = false,
      repeats = true,
      decides_graph = true,
    },
    {
      name = "state_type",
      argument = "TYPE",
      help = "Store the states of floats as float16 (FP16) or bfloat16 (BF16). Default: the model's types.",
      parse = parsers.state_type,
      in_reference = false,
    },
    {
      name = "last_row",
      argument = "OUTPUT[:AXIS]",
      help = "Compute only the last position along an output's run-time axis, as for a prompt's logits.",
      parse = parsers.names,
      repeats = true,
      decides_graph = true,
    },
    { name = "exact", help = "Apply no rewrite that changes rounding.", per_entry = true },
    {
      name = "max_threads",
      argument = "N",
      help = "The most threads that the model will run on; scratch is planned for them. "
        .. "Default: 8, and 1 for a Cortex-M.",
      parse = parsers.count(limits.threads),
      default = 8,
      resolve = function(count, earlier, origins)
        return origins.max_threads.source == "default" and earlier.target:find("^cortex_m") and 1 or count
      end,
    },
    {
      name = "io_in_workspace",
      help = "Keep the inputs and outputs in the workspace, where NAME_invoke reuses their room.",
      in_reference = false,
    },
    {
      name = "max_ram",
      argument = "BYTES",
      help = "Fit the workspace, the inputs and the outputs in this many bytes, by bands and if need be by "
        .. "--io_in_workspace, or say the least that is possible. The stack is not counted.",
      parse = parsers.count(1 << 40),
      in_reference = false,
    },
    {
      name = "weights",
      argument = "PLACE",
      help = "Where the weights go: inline (in NAME.c), incbin (in NAME.weights, which is compiled in), "
        .. "external (in NAME.weights, which is read at run time), auto. Default: auto, inline up to 1 MiB.",
      parse = parsers.one_of({ "auto", "inline", "incbin", "external" }),
      default = "auto",
    },
    {
      name = "cc",
      argument = "CC",
      help = "The C compiler. Default: the description's, else $CC, else cc, else `zig cc`.",
      parse = parsers.command,
      default = { "cc" },
      variable = "CC",
      variable_is_default = true,
      resolve = function(words, _, origins)
        return origins.cc.source == "default" and compiler.default() or words
      end,
      check_described = compiler.check_command,
      record = public_words.command,
      only = list.join(COMPILING, { "reproduce" }),
    },
    {
      name = "cflags",
      argument = "FLAGS",
      help = "More flags for the C compiler, after ingot's own.",
      parse = parsers.words,
      check_described = compiler.check_flags,
      record = public_words.flags,
      repeats = true,
      only = list.join(COMPILING, { "reproduce" }),
      in_reference = false,
    },
    { name = "static", help = "Link the binary statically.", only = COMPILING, in_reference = false },
    {
      name = "shared",
      help = "Also write a shared library with the thread pool in it: libNAME.so, .dll or .dylib.",
      only = { "build" },
    },
    {
      name = "no_binary",
      help = "With --shared, compile only the library.",
      resolve = function(is_set, earlier)
        if is_set and not earlier.shared then
          errors.input("it leaves nothing to compile; add --shared, or use --no_compile")
        end
        return is_set
      end,
      only = { "build" },
    },
    {
      name = "no_compile",
      help = "Stop at the C. The manifest still holds the compile command.",
      only = { "build" },
    },
    {
      name = "depfile",
      argument = "FILE",
      help = "Write a rule for Make or Ninja, by which the manifest depends on every file that was read.",
      parse = parsers.file,
      only = { "build" },
      record = false,
    },
    {
      name = "fingerprint",
      help = "Print a hash of all that decides the build, as the key of a cache, and build nothing.",
      only = { "build" },
      record = false,
    },
    {
      name = "from_source",
      help = "Compile the folder's C again and compare the binary, which needs no model.",
      only = { "reproduce" },
      record = false,
    },
    {
      name = "inputs",
      argument = "PATH",
      help = "A file that the build was made from, or a folder to search for such files.",
      parse = parsers.listed(parsers.path),
      takes_path = true,
      repeats = true,
      only = { "reproduce" },
      record = false,
    },
    {
      name = "dump_after",
      argument = "PASS",
      help = "Print the graph on standard error after a pass. A wrong name lists the passes.",
      parse = parsers.one_of(vocabulary.passes),
      record = false,
      in_reference = false,
    },
    {
      name = "input_format",
      argument = "FORMAT",
      help = "The inputs' layout, to check against the model: NCHW, NHWC, NCDHW, NDHWC, ND (any).",
      parse = parsers.one_of({ "NCHW", "NHWC", "NCDHW", "NDHWC", "ND" }),
      default = "ND",
      described = true,
      record = false,
    },
    {
      name = "log",
      argument = "LEVEL",
      help = "How work is shown: null or error (not at all), warning (progress on a terminal), "
        .. "info (a line for each step), debug (the settings too). Default: warning.",
      parse = parsers.one_of({ "debug", "info", "warning", "error", "null" }),
      default = "warning",
      record = false,
    },
    {
      name = "knob",
      argument = "NAME=VALUE",
      help = "Set a knob; `ingot knobs` lists them. NAME@GROUP=VALUE sets it for a group or a glob of nodes.",
      parse = parsers.listed(tostring),
      repeats = true,
      record = false,
    },
    { name = "json", help = "Give the result, or the error, as JSON on standard output.", record = false },
    { name = "ignore_env", help = "Take no setting from the environment.", record = false },
  }
end
