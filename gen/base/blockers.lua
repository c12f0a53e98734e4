-- What stops a build, as the user reads it: one entry for each cause, with a few places and one remedy.

local errors = require("base.errors")
local list = require("base.list")
local wording = require("base.wording")

local blockers = {}

---@alias BlockerKind
---| "size" # of an input, which is open
---| "operator" # that ingot lacks
---| "runtime_extents" # is off, and a shape depends on the data
---| "bound" # none follows for the extent that the node `subject` makes
---| "extent" # or the range of the dimension `subject`, reaches a node that cannot take one
---| "value" # of the tensor `subject` is needed at build time
---| "consequence" # of another blocker

---@class Remedy
---@field advice string
---@field flags string[]? words for the user's command

---@class Finding one place at which the build is stopped
---@field place string
---@field message string "REASON; REMEDY", whose second half gives way to `remedy`
---@field text string? the two together, where a colon does not join them
---@field node SourceNode? of the main graph
---@field holders string[]? the names of such nodes, where there are several
---@field kind BlockerKind?
---@field subject string?
---@field deciders string[]? the tensors whose values give a size that has no bound
---@field is_misfit boolean?
---@field is_in_constants boolean?
---@field remedy Remedy? the findings of one cause share its advice

local MOST_EXAMPLES = 4

---@param finding Finding
---@return string
function blockers.text(finding)
  return finding.text or finding.place .. ": " .. finding.message
end

---@param message string "REASON; REMEDY"
---@return string reason
---@return string? remedy
function blockers.split(message)
  local outside_names = message:gsub("%f[%w']%b''", function(name)
    return ("_"):rep(#name)
  end)
  local at = outside_names:find("; ", 1, true)
  return message:sub(1, (at or 0) - 1), at and message:sub(at + 2)
end

---@param finding Finding
---@return string key that places share if they differ only in names and shapes
local function cause_of(finding)
  if finding.kind == "operator" then
    return finding.place
  elseif finding.kind and finding.remedy then
    return finding.kind == "extent" and finding.remedy.advice or finding.kind --[[@as string]]
  end
  return (finding.message:gsub("%f[%w']%b''", ""):gsub("%b[]", ""))
end

---@param findings Finding[] of one cause
---@return Finding[] the first few, those that say something new before those that do not
local function examples_of(findings)
  local new, repeated, is_said = {}, {}, {}
  for _, finding in ipairs(findings) do
    local saying = (finding.node and finding.node.op or "") .. finding.message
    table.insert(is_said[saying] and repeated or new, finding)
    is_said[saying] = true
  end
  return list.slice(list.join(new, repeated), 1, math.min(#findings, MOST_EXAMPLES))
end

---@param findings Finding[] of one cause
---@return string
local function entry(findings)
  local first, lines = findings[1], {}
  for index, example in ipairs(examples_of(findings)) do
    local is_alike = example.message == first.message
    local has_one_remedy = index > 1 or first.remedy
    local text = has_one_remedy and blockers.split(blockers.text(example)) or blockers.text(example)
    lines[index] = index == 1 and text or "also " .. (is_alike and example.place or text)
  end
  if #findings > MOST_EXAMPLES then
    lines[#lines + 1] = ("and others, %d places in all"):format(#findings)
  end
  local remedy = first.remedy
  if remedy then
    lines[#lines + 1] = remedy.advice .. (remedy.flags and ":" or "")
    lines[#lines + 1] = remedy.flags and "  " .. wording.command(remedy.flags)
  end
  return table.concat(lines, "\n  ")
end

---@param findings Finding[]
---@return string[] problems one for each cause
function blockers.grouped(findings)
  return list.map(list.grouped(findings, cause_of), entry)
end

---@param problems string[] at least one
---@return any never
function blockers.refuse(problems)
  if #problems == 1 then
    return errors.input("%s", problems[1])
  end
  local entries = table.concat(problems, "\n"):gsub("\n", "\n  ")
  return errors.input("%d problems stop the build:\n  %s", #problems, entries)
end

return blockers
