-- The compiler of a rebuild. A manifest may ask only for what a description may; the rest needs a flag.

local allowed = require("options.compiler")
local errors = require("base.errors")
local list = require("base.list")
local toolchain = require("build.toolchain")

local compiler = {}

local OWN_WORDS = list.join(
  { "-std=c11", "-ffp-contract=off", "-static", "-lm", "-pthread", "-lpng", "-ljpeg", "-lz" },
  toolchain.DROP_UNUSED
)

---@param build RecordedBuild
---@param settings Settings of `reproduce`
---@return {cc: string[], cflags: string[]}
function compiler.choose(build, settings)
  local chosen = {}
  for _, part in ipairs({ { "cc", allowed.check_command }, { "cflags", allowed.check_flags } }) do
    local name, check = part[1], part[2]
    chosen[name] = settings.request.given[name] and settings[name]
    if not chosen[name] then
      chosen[name] = build.manifest.settings[name].value
      errors.in_file(build.path, check, chosen[name])
    end
  end
  return chosen
end

---@param build RecordedBuild
---@param words string[]
local function check_words(build, words)
  allowed.check_flags(list.filter(list.without(words, OWN_WORDS), function(word)
    return not (build.manifest.files[word] and word:find("%.c$"))
  end))
end

---@param build RecordedBuild
---@param chosen {cc: string[], cflags: string[]}
---@return string[] command the manifest's, with the chosen compiler and flags
function compiler.command(build, chosen)
  local words, record = build.manifest.compile_command, build.manifest.settings
  local cc, middle = record.cc.value, list.join(record.cflags.value, { "-o", build.name })
  local start = list.find(list.range(#cc + 1, #words), function(index)
    return list.equal(list.slice(words, index, index + #middle - 1), middle)
  end)
  local place = errors.plain(build.path) .. ": compile_command"
  if not (start and list.equal(list.slice(words, 1, #cc), cc)) then
    errors.input("%s does not agree with the settings cc, cflags and name; build again", place)
  end
  local before, after = list.slice(words, #cc + 1, start - 1), list.slice(words, start + #middle)
  errors.within(place, check_words, build, list.join(before, after))
  return list.join(chosen.cc, before, chosen.cflags, { "-o", build.name }, after)
end

return compiler
