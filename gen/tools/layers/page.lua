-- A report as one HTML page, with a plot of the errors along the graph.
local disk = require("base.disk")
local errors = require("base.errors")
local files = require("host.files")
local folder = require("build.folder")
local html = require("emit.html")
local list = require("base.list")
local paths = require("base.paths")
local phrases = require("tools.layers.phrases")
local rows = require("tools.layers.rows")
local seal = require("emit.seal")
local template = require("kernels.text.template")

local page = {}

local MARK = '<meta name="generator" content="ingot verify --layers">'
local MODEL, CHECKSUM = '<meta name="model" content="', '<meta name="checksum" content="'

-- In the plot's own units. Errors that are not finite sit in a lane above it, and zeros on its lower edge.
local FRAME = { left = 70, right = 1180, top = 50, bottom = 340, lane = 22 }
local LEAST_DECADE, GREATEST_DECADE, MOST_TICKS = -9, 3, 10

---@param report LayersReport
---@return integer low
---@return integer high the powers of ten that hold the errors and the tolerance
local function decades(report)
  local least, most = math.huge, 0
  local function include(value)
    if value > 0 and value < math.huge then
      least, most = math.min(least, value), math.max(most, value)
    end
  end
  include(report.tolerance)
  for _, row in ipairs(report.nodes) do
    include(rows.severity(row.error))
    include(rows.severity(row.own_error))
  end
  local low = math.floor(math.min(math.max(math.log(least, 10) - 0.3, LEAST_DECADE), 0))
  return low, math.ceil(math.max(math.min(math.log(most, 10) + 0.1, GREATEST_DECADE), low + 2))
end

---@param report LayersReport
---@return table for the template
local function plot_of(report)
  local low, high = decades(report)
  local function height(value)
    local share = math.min(math.max((math.log(value, 10) - low) / (high - low), 0), 1)
    return ("%.1f"):format(
      value == math.huge and FRAME.lane or FRAME.bottom - share * (FRAME.bottom - FRAME.top)
    )
  end
  local places = list.filter(list.range(1, #report.nodes), function(place)
    return report.nodes[place].own_error or report.nodes[place].overflows[1]
  end)
  local step, line = (FRAME.right - FRAME.left) / math.max(#places, 1), {}
  local points = list.map(places, function(place, order)
    local row, x = report.nodes[place], ("%.1f"):format(FRAME.left + (order - 0.5) * step)
    local cells, own = phrases.cells(row), rows.severity(row.own_error)
    line[#line + 1] = row.error and x .. "," .. height(rows.severity(row.error))
    return {
      index = place - 1,
      x = x,
      own = own > 0 and height(own),
      overflow = row.overflows[1] and (row.overflows[1].hidden and "hidden" or "overflow"),
      is_ticked = (order - 1) % math.ceil(#places / MOST_TICKS) == 0,
      title = ("%s (%s, %s)\nerror %s, own %s\n%s"):format(
        cells[1],
        cells[2],
        cells[3],
        cells[6],
        cells[7],
        cells[8]
      ),
    }
  end)
  return {
    points = points,
    line = table.concat(line, " "),
    step = ("%.2f"):format(step),
    radius = ("%.1f"):format(math.min(math.max(step / 2, 1.5), 4)),
    tolerance = height(report.tolerance),
    grid = list.map(list.range(low, high), function(decade)
      return { label = "1e" .. decade, y = height(10.0 ^ decade) }
    end),
  }
end

---Leaves another model's page alone, and refuses to replace a file that is not as it was written.
---@param destination string a folder
---@param name string of the model
---@return string path
function page.claim(destination, name)
  folder.check(destination)
  local stem = destination:gsub("/+$", "") .. "/"
  local path, own = stem .. "layers.html", stem .. name .. ".layers.html"
  local first = disk.text(path):match(MODEL .. "([%w_]+)")
  path = (files.status(own) or first and first ~= name) and own or path
  local earlier = files.status(path) and disk.text(path)
  if earlier and (not earlier:find(MARK, 1, true) or seal.is_broken(earlier, CHECKSUM)) then
    local foreign =
      "%s is in the way: it is not as --layers wrote it; move it, or choose another folder with -o"
    errors.input(foreign, errors.quote(path))
  end
  return path
end

---@param report LayersReport
---@param title string
function page.write(report, title)
  local text = template.expand("html/layers.html", {
    mark = ('%s\n%s%s">\n%s%s">'):format(MARK, MODEL, title, CHECKSUM, seal.BLANK),
    escape = html.escape,
    title = title,
    report = report,
    phrases = phrases,
    culprit = report.culprit and report.culprit.index or false,
    frame = FRAME,
    plot = plot_of(report),
  })
  local destination = paths.parent(report.page)
  folder.check_written(destination, paths.make_folders(destination, {}))
  local _ <close> = files.lock_folder(destination)
  report.page = page.claim(destination, title) -- the folder may have changed during the long work
  folder.check_written(report.page, disk.replace(report.page, seal.close(text, CHECKSUM)))
end

return page
