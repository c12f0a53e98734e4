-- Annotates a source graph, and runs the pipeline's passes on it.
local pipeline = require("build.pipeline")
local print_source = require("source.printer")

---@param source SourceGraph whose inputs have their sizes
---@param settings Settings
---@param is_trial boolean? only the passes that may remove problems run, and nothing is printed
---@return TypedGraph
return function(source, settings, is_trial)
  local typed = pipeline.annotate(source, settings)
  local function show(name)
    if settings.dump_after == name and not is_trial then
      io.stderr:write(print_source(typed))
    end
  end
  show("annotate")
  for _, pass in ipairs(pipeline.source) do
    if pass.mends or not (is_trial or typed.problems[1]) then
      typed = pass[2](typed)
      show(pass[1])
    end
  end
  return typed
end
