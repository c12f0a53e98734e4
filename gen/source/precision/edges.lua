-- The types of the graph's inputs and outputs: --float16_inputs and --output_type.
local dtypes = require("ir.dtypes")
local errors = require("base.errors")
local list = require("base.list")
local wording = require("base.wording")

local edges = {}

---@param ports Port[] in the model's own types
---@param precision PrecisionSettings
---@return table<integer, string> the types that change
function edges.input_types(ports, precision)
  local types, names = {}, list.names(ports)
  for _, name in ipairs(precision.float16_inputs) do
    local index = list.index_of(names, name)
      or errors.input(
        "--float16_inputs: the model has no input %q%s; its inputs are %s",
        name,
        wording.suggestion(name, names),
        wording.names(names)
      )
    local dtype = ports[index].view.dtype
    if dtypes[dtype].compute ~= "float32" then
      errors.input("--float16_inputs: input %q is %s, not float32; leave it out", name, dtype)
    end
    types[index] = "float16"
  end
  return types
end

---@param source SourceGraph
---@param entry { node: string, index: integer }
---@return string the tensor, named by a node and its output or by itself
local function named_output(source, entry)
  local node, names = list.named(source.nodes, entry.node), list.names(source.outputs)
  local meant = list.join(
    { node and node.outputs[entry.index + 1] },
    { entry.index == 0 and entry.node or nil }
  )
  return list.common(meant, names)[1]
    or errors.input(
      "--output_type: %q is not an output of the model; name one of %s, or the node that computes it",
      entry.node .. ":" .. entry.index,
      wording.names(names)
    )
end

---@param source SourceGraph
---@param ports Port[] in the model's own types
---@param precision PrecisionSettings
---@return table<integer, string> the types that were asked for
function edges.output_types(source, ports, precision)
  local types = {}
  for _, entry in ipairs(precision.output_types) do
    local name, matched = entry.node and named_output(source, entry --[[@as table]]), false
    for index, port in ipairs(ports) do
      -- A state must keep its input's type, so it changes only when it is named.
      if (name == port.name or not (name or port.state)) and dtypes[port.view.dtype].kind == "float" then
        types[index], matched = entry.dtype, true
      end
    end
    if not matched then
      local subject = name and ("output %s is not a float"):format(errors.quote(name))
        or "no output is a float"
      errors.input("--output_type: %s; leave it out", subject)
    end
  end
  return types
end

return edges
