-- Annotates a source graph, and runs the pipeline's passes on it.
local pipeline = require("build.pipeline")
local print_source = require("source.printer")

---@param source SourceGraph with fixed inputs
---@param settings Settings
---@param last string? the pass to stop after, or "mends" for only those that may remove problems
---@return TypedGraph
return function(source, settings, last)
  local typed = pipeline.annotate(source, settings)
  local function show(name)
    if settings.dump_after == name and not last then
      io.stderr:write(print_source(typed))
    end
  end
  show("annotate")
  for _, pass in ipairs(pipeline.source) do
    if pass.mends or last ~= "mends" and not typed.problems[1] then
      typed = pass[2](typed)
      show(pass[1])
    end
    if pass[1] == last then
      break
    end
  end
  return typed
end
