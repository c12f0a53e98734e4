-- A report for the terminal.
local errors = require("base.errors")
local list = require("base.list")
local phrases = require("tools.layers.phrases")
local wording = require("base.wording")

local MOST_FIX_LINES = 24

---@param report LayersReport
---@return string
return function(report)
  local measured = list.filter(report.nodes, function(row)
    return not row.is_constant
  end)
  local columns = wording.columns(list.join({ phrases.HEADINGS }, list.map(measured, phrases.cells)))
  local lines = { (columns:gsub(" +\n", "\n")) }
  local folded = #report.nodes - #measured
  lines[#lines + 1] = "Errors are rel_l2 against float32, on the worst sample."
    .. (folded > 0 and (" Not listed: %d folded to constants."):format(folded) or "")
  list.extend(lines, { phrases.verdict(report), phrases.advice(report) })
  local fix = report.fix and report.fix.customize_dtypes or {}
  for _, line in ipairs(list.slice(fix, 1, MOST_FIX_LINES)) do
    lines[#lines + 1] = "  " .. line
  end
  if #fix > MOST_FIX_LINES then
    lines[#lines + 1] = ("  # and %d more, in the page and --json; `ingot tune` may need fewer"):format(
      #fix - MOST_FIX_LINES
    )
  end
  lines[#lines + 1] = "The plot is in " .. errors.plain(report.page)
  return table.concat(lines, "\n") .. "\n"
end
