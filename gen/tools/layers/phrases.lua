-- What the terminal and the page both say of a report.
local errors = require("base.errors")
local list = require("base.list")
local wording = require("base.wording")

local phrases = {}

phrases.HEADINGS = { "node", "op", "dtype", "least", "greatest", "error", "own error", "remarks" }

---@param figures LayerError?
---@return string
function phrases.error(figures)
  if not figures then
    return "-"
  end
  return figures.not_finite > 0 and "inf/NaN"
    or figures.rel_l2 == 0 and "0"
    or ("%.1e"):format(figures.rel_l2)
end

---@param overflow Overflow
---@return string
local function overflow_phrase(overflow)
  local subject = overflow.of == "result" and "its result"
    or overflow.of .. " " .. errors.quote(overflow.tensor)
  return ("%s has %s beyond %s%s"):format(
    subject,
    wording.count(overflow.count, "value"),
    overflow.dtype,
    overflow.hidden and " (hidden by fusion)" or ""
  )
end

---@param row LayerRow
---@return string[] one for each heading
function phrases.cells(row)
  local remarks = list.map(row.overflows, overflow_phrase)
  remarks[#remarks + 1] = row.unrounded and #remarks == 0 and "not rounded in its kernel" or nil
  remarks[#remarks + 1] = row.clipped and ("%.3g%% clipped"):format(100 * row.clipped)
  remarks[#remarks + 1] = (row.reference_nans or 0) > 0 and "NaN in the reference" or nil
  remarks[#remarks + 1] = row.note
  return {
    errors.plain(row.name),
    errors.plain(row.op),
    row.dtype,
    row.range and ("%.3g"):format(row.range[1]) or "-",
    row.range and ("%.3g"):format(row.range[2]) or "-",
    phrases.error(row.error),
    phrases.error(row.own_error),
    table.concat(remarks, "; "),
  }
end

---@param row LayerRow
---@return string
local function subject_of(row)
  local kernel = row.kernel
  local place = kernel
    and kernel.nodes > 1
    and (", one of %d nodes in kernel %d, %s"):format(kernel.nodes, kernel.index, errors.quote(kernel.name))
  return ("%s (%s, %s%s)"):format(errors.quote(row.name), errors.plain(row.op), row.dtype, place or "")
end

---@param report LayersReport
---@return string
local function finding(report)
  local culprit = report.culprit
  if not culprit then
    return report.passed and "No node overflows."
      or "No node differs from the float32 reference, so precision is not why the gates fail."
  end
  local row, kind = report.nodes[culprit.index + 1], culprit.kind
  local subject, own = subject_of(row), phrases.error(row.own_error)
  local overflows = table.concat(list.map(row.overflows, overflow_phrase), "; ")
  if kind == "reference_nan" then
    return ("Node %s gives NaN in float32 too, so no dtype mends it; check its inputs."):format(subject)
  elseif kind == "hidden_overflow" then
    local warning = "Node %s would overflow wherever its result is stored, as in an unfused build: %s."
    return warning:format(subject, overflows)
  elseif kind == "overflow" then
    local harmless = report.passed and " The gates pass all the same." or ""
    local first = list.find(report.nodes, function(each)
      return each.overflows[1]
    end)
    local which = first == row and "overflow" or "overflow that matters"
    return ("The first %s is at node %s: %s.%s"):format(which, subject, overflows, harmless)
  elseif kind == "not_finite" then
    return ("The first infinity or NaN comes from node %s."):format(subject)
  elseif kind == "magnifies" then
    local sentence = "The first node to fail is %s: it magnifies the errors of its inputs to %s, above %.1e."
    return sentence:format(subject, phrases.error(row.error), report.tolerance)
  elseif kind == "error" then
    return ("The first node to fail is %s: its own error is %s, above %.1e."):format(
      subject,
      own,
      report.tolerance
    )
  end
  return ("No node fails alone. The largest own error, %s, is that of node %s."):format(own, subject)
end

---@param report LayersReport
---@return string
function phrases.verdict(report)
  local caution = report.imitates_int8
      and " The probes imitate int8 in float32, so these figures are not exact."
    or " With probes the outputs differ from the build's in some bits, so these figures are not exact."
  return finding(report) .. (report.follows_build and "" or caution)
end

---@param report LayersReport
---@return string? what to do, which the fix's lines follow
function phrases.advice(report)
  local fix, kind = report.fix, report.culprit and report.culprit.kind
  if not fix then
    local is_rewrite = kind and kind ~= "reference_nan"
    return is_rewrite and "It has no narrow type to widen; try --exact, which turns off the gated rewrites."
      or nil
  end
  local lines = "these lines first in the file of --node_dtypes"
  if fix.passes == false then
    return ("The gates still fail with %s; `ingot tune` searches further:"):format(lines)
  end
  return (fix.passes and "A build passes the gates with %s:" or "To rule that out, put %s:"):format(lines)
end

return phrases
