-- Runs a list of passes. The graph is verified after each that changes it, and printed for --dump_after.
local graph = require("ir.graph")
local list = require("base.list")
local printer = require("ir.printer")
local verify = require("ir.verify")

---@alias Pass { [1]: string, [2]: fun(entry: Entry) } its name, and what it does

local passes = {}

---@param all Pass[]
---@return string[]
function passes.names(all)
  return list.unique(list.map(all, function(pass)
    return pass[1]
  end))
end

---@param entry Entry
---@param maker string the step that the entry comes from
---@param all Pass[]
function passes.run(entry, maker, all)
  local verified = {}
  local function examine(name, later)
    local outline = graph.outline(entry.nodes)
    if not (later[1] and list.equal(outline, verified)) then -- an outline does not show every field
      verify(entry, name)
      verified = outline
    end
    if entry.settings.dump_after == name and not list.index_of(passes.names(later), name) then
      io.stderr:write(printer.nodes(entry.nodes))
    end
  end
  examine(maker, all)
  for index, pass in ipairs(all) do
    pass[2](entry)
    examine(pass[1], list.slice(all, index + 1))
  end
end

return passes
