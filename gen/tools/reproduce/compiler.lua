-- The compiler of a rebuild. A manifest may ask only for what a description may; the rest needs a flag.

local allowed = require("options.compiler")
local errors = require("base.errors")
local library = require("build.library")
local list = require("base.list")
local systems = require("build.systems")
local toolchain = require("build.toolchain")

local compiler = {}

local OWN_WORDS = { "-std=c11", "-ffp-contract=off", "-static", "-lpng", "-ljpeg", "-lz" }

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
  local own = list.join(OWN_WORDS, library.own_words(build.name), systems.own_words(build.name))
  allowed.check_flags(list.filter(list.without(words, own), function(word)
    return not (build.manifest.files[word] and word:find("%.c$"))
  end))
end

---@param build RecordedBuild
---@param chosen {cc: string[], cflags: string[]}
---@param field string of the manifest
---@return string[] command that one, with the chosen compiler and flags
function compiler.command(build, chosen, field)
  local words, record = build.manifest[field], build.manifest.settings
  local product = toolchain.product_of(words)
  local cc, middle = record.cc.value, list.join(record.cflags.value, { "-o", product })
  local start = list.find(list.range(#cc + 1, #words), function(index)
    return list.equal(list.slice(words, index, index + #middle - 1), middle)
  end)
  local place = errors.plain(build.path) .. ": " .. field
  local is_own = product
    and product:gsub("%.%l+$", "") == (field == "library_command" and "lib" or "") .. build.name
  if not (is_own and start and list.equal(list.slice(words, 1, #cc), cc)) then
    errors.input("%s does not agree with the settings cc, cflags and name; build again", place)
  end
  local before, after = list.slice(words, #cc + 1, start - 1), list.slice(words, start + #middle)
  errors.within(place, check_words, build, list.join(before, after))
  return list.join(chosen.cc, before, chosen.cflags, { "-o", product }, after)
end

return compiler
