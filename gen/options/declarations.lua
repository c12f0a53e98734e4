-- Every setting, declared once, here or in a list that this takes in. Its flag, help, validation and row in
-- docs/commands.md follow from that.

local accuracy = require("options.accuracy")
local atc = require("options.aliases.atc")
local autofuse = require("options.aliases.autofuse")
local compile = require("build.compile")
local compiler = require("options.compiler")
local descriptions = require("options.description")
local errors = require("base.errors")
local gears = require("options.gears")
local host = require("host")
local image = require("options.image")
local is_later = require("options.sources").is_later
local knobs = require("options.knobs.settings")
local limits = require("base.limits")
local list = require("base.list")
local model_name = require("options.model_name")
local parsers = require("options.parsers")
local paths = require("base.paths")
local precision = require("options.precision")
local public_words = require("options.public_words")
local slow_path_rules = require("source.masks.rules")
local targets = require("targets")

---@class Settings
---@field command string
---@field request {model: string?, given: GivenSettings} what the settings were resolved from
---@field model string the path that the user gave
---@field description Description? if the model is one
---@field config string "default" for a model without configurations
---@field graph string?
---@field weights_file string?
---@field seeded_weights boolean
---@field all boolean
---@field jobs integer
---@field builds {name: string, words: string[]}[] only with `all`, when nothing else is resolved
---@field knob string[]
---@field knobs KnobSettings
---@field gates Gate[]
---@field name string
---@field target string never "native"
---@field folder string
---@field fma boolean
---@field cc string[]
---@field cflags string[]
---@field static boolean
---@field no_compile boolean
---@field depfile string?
---@field max_threads integer
---@field weights "auto"|"inline"|"incbin"
---@field input_shape {name: string, shape: integer[]}[]
---@field dim {name: string, size: integer}[]
---@field const_input {name: string, file: string}[]
---@field out_nodes string[]
---@field state string[]
---@field exact boolean
---@field precision PrecisionSettings what the nine settings below add up to
---@field precision_mode string?
---@field precision_mode_v2 string the mode, whichever flag chose it
---@field modify_mixlist ParsedFile?
---@field customize_dtypes ParsedFile?
---@field keep_dtype ParsedFile?
---@field keep_groups string[]
---@field op_info ParsedFile?
---@field input_fp16_nodes string[]
---@field output_type {node: string?, index: integer?, dtype: string}[]?
---@field is_weight_clip boolean
---@field fusion FusionSettings what the string below and the flags of its items add up to
---@field autofuse_flags table<string, any>? the items of the string, if one was given
---@field max_extent {name: string, size: integer}[]
---@field disable_rewrite string[]
---@field tiling string? the path of a tiling.json
---@field output {folder: string, name: string}?
---@field input_format string
---@field log "debug"|"info"|"warning"|"error"|"null"
---@field soc_version string?
---@field dump_after string?
---@field json boolean
---@field ignore_env boolean
---@field operands string[] of a command that takes no MODEL
---@field from_source boolean
---@field inputs string[]

---@alias Sources table<string, SettingSource> by setting

---Sees the settings declared before its own. Gives a source too, if the value came from one of them.
---@alias Resolver fun(value: any, earlier: Settings, sources: Sources): any, SettingSource?

---@class SettingDeclaration
---@field name string
---@field flag string? by default, the name after two dashes
---@field alias string? its name among GraphEngine's options, which works as a flag too
---@field argument string? what help calls its value; a switch has none
---@field help string
---@field parse Parser? for all but switches
---@field takes_path boolean? its text is a path, although `parse` is not one of the parsers of paths
---@field bare string? the value that its flag has when none follows
---@field default any
---@field repeats boolean? each use parses to a list, and the lists are joined
---@field variable string? the environment variable that may give it
---@field variable_is_default boolean? a description wins over the variable
---@field rival string? a setting that cancels this one when a later source gives it
---@field described boolean? whether a description may give it; by default, if it is recorded
---@field check_described? fun(value: any) refuses what only the command line may ask for
---@field only string[]? the commands that take it, unless all do
---@field resolve? Resolver
---@field record? false|fun(value: any): any for the manifest; false if the output does not depend on it

local COMPILING = { "build", "verify", "tune", "ab" }
local FOLDER_SUFFIXES = { verify = "-layers", tune = "-tuned" }
local TARGETS = { "native", table.unpack(targets.names) }

---@param choice "auto"|"on"|"off"
---@param earlier Settings
---@param sources Sources
---@return boolean
local function resolve_fma(choice, earlier, sources)
  if earlier.target ~= "generic" then
    if sources.fma ~= "default" and not is_later(sources.target, sources.fma) then
      errors.input("the target %s always uses FMA; drop the flag, or add --target generic", earlier.target)
    end
    return true
  end
  local fma = choice == "on" or choice == "auto" and host.cpu_has("fma")
  if not fma and (host.machine == "x86_64" or host.machine:find("^i%d86$")) then
    errors.notice("generic code without FMA instructions is slow on x86; use --fma on if the CPU has them")
  end
  return fma
end

---@param part "name"|"folder"
---@param own string? from the part's own flag
---@param earlier Settings
---@return string?
local function own_or_from_output(part, own, earlier)
  if own and earlier.output then
    errors.input("--output gives the %s too; keep one", part)
  end
  return own or earlier.output and earlier.output[part]
end

---@type SettingDeclaration[]
local general = {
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
        errors.input("an ONNX file has no configurations; name a JSON description, or drop the flag")
      end
      return descriptions.UNNAMED
    end,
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
    resolve = function(jobs, _, sources)
      if sources.jobs ~= "default" then
        errors.warning("-j has no effect without --all")
      end
      return jobs
    end,
  },
  {
    name = "graph",
    argument = "FILE",
    help = "An ONNX file to take in place of a description's graph and weights.",
    parse = parsers.file,
    described = false,
    record = paths.base_name,
    resolve = function(path, earlier)
      if path and not earlier.description then
        errors.input("MODEL is no JSON description, so it has no graph to replace; drop the flag")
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
    rival = "output",
    only = { "build" },
    resolve = function(name, earlier, sources)
      name = own_or_from_output("name", name, earlier)
      return name or model_name.from_path(earlier.model or "model"), earlier.output and sources.output
    end,
  },
  {
    name = "target",
    argument = "TARGET",
    help = ("Instruction set: %s. "):format(table.concat(TARGETS, ", "))
      .. "Default: native, the best that this CPU runs.",
    parse = parsers.one_of(TARGETS),
    default = "native",
    resolve = function(target)
      return target == "native" and targets.native() or target
    end,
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
    resolve = function(folder, earlier, sources)
      local suffix = sources.target == "command line" and "-" .. earlier.target or ""
      suffix = suffix .. (FOLDER_SUFFIXES[earlier.command] or "")
      folder = own_or_from_output("folder", folder, earlier)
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
  },
  {
    name = "input_shape",
    argument = "SHAPES",
    help = 'Shapes of inputs with open dimensions, as in "image:1,3,224,224;mask:1,8".',
    parse = parsers.shapes,
    repeats = true,
  },
  {
    name = "dim",
    argument = "NAME=SIZE",
    help = "Size of a named dimension in all inputs. An input's first dimension is 1 by default.",
    parse = parsers.named_size("NAME=SIZE", "batch=1"),
    repeats = true,
  },
  {
    name = "const_input",
    argument = "NAME=FILE",
    help = "Freeze an input as a constant, from a .npy, ONNX .pb or raw .bin file.",
    parse = parsers.named_file,
    repeats = true,
    record = function(entries)
      local recorded = {}
      for i, entry in ipairs(entries) do
        recorded[i] = { name = entry.name, file = paths.base_name(entry.file) }
      end
      return recorded
    end,
  },
  {
    name = "out_nodes",
    argument = "NAMES",
    help = 'Cut the graph at these tensors or outputs of nodes, as in "features;conv1:0".',
    parse = parsers.names,
    repeats = true,
  },
  {
    name = "state",
    argument = "OUTPUT:INPUT",
    help = "Carry an output into the next call's input, inside the workspace. The caller passes neither.",
    parse = parsers.state_pairs,
    repeats = true,
  },
  { name = "exact", help = "Apply no rewrite that changes rounding." },
  {
    name = "max_threads",
    argument = "N",
    help = "The most threads that the model will run on; scratch is planned for them. Default: 8.",
    parse = parsers.count(limits.threads),
    default = 8,
  },
  {
    name = "weights",
    argument = "PLACE",
    help = "Where the weights go: inline (in NAME.c), incbin (in NAME.weights), auto. "
      .. "Default: auto, inline up to 1 MiB.",
    parse = parsers.one_of({ "auto", "inline", "incbin" }),
    default = "auto",
  },
  {
    name = "cc",
    argument = "CC",
    help = "The C compiler. Default: the description's, else $CC, else cc.",
    parse = parsers.command,
    default = { "cc" },
    variable = "CC",
    variable_is_default = true,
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
  },
  { name = "static", help = "Link the binary statically.", only = COMPILING },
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
    name = "from_source",
    help = "Compile the folder's C again and compare the binary, which needs no model.",
    only = { "reproduce" },
    record = false,
  },
  {
    name = "inputs",
    argument = "PATH",
    help = "A file that the build was made from, or a folder to search for such files.",
    parse = function(text)
      return { parsers.path(text) }
    end,
    takes_path = true,
    repeats = true,
    only = { "reproduce" },
    record = false,
  },
  {
    name = "dump_after",
    argument = "PASS",
    help = "Print the graph on standard error after a pass. A wrong name lists the passes.",
    parse = parsers.one_of(compile.pass_names),
    record = false,
  },
  { name = "json", help = "Give the result, or the error, as JSON on standard output.", record = false },
  { name = "ignore_env", help = "Take no setting from the environment.", record = false },
}

---@type SettingDeclaration[]
local beside_autofuse = {
  {
    name = "max_extent",
    argument = "NODE=N",
    help = "With partitioning, the bound on a node's extent where none follows from the graph.",
    parse = parsers.named_size("NODE=N", "range1=1000"),
    repeats = true,
  },
  {
    name = "tiling",
    argument = "FILE",
    help = "Take the tilings from the tiling.json of a profile-guided build, and measure nothing.",
    parse = parsers.file,
    only = { "build", "verify", "ab" },
    record = paths.base_name,
  },
  {
    name = "disable_rewrite",
    argument = "NAMES",
    help = ("Slow-path rules to turn off, with commas between: %s."):format(
      table.concat(slow_path_rules.names, ", ")
    ),
    parse = parsers.list_of(parsers.one_of(slow_path_rules.names)),
    repeats = true,
  },
}

---@type SettingDeclaration[]
return list.join(
  atc,
  general,
  gears.declarations,
  precision.declarations,
  autofuse.declarations,
  beside_autofuse,
  knobs.declarations,
  image.declarations,
  accuracy.declarations
)
