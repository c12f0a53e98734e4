-- --last_row: marks the outputs of which only the last position is wanted.

local errors = require("base.errors")
local list = require("base.list")
local values = require("read.onnx.values")

---@param source SourceGraph changed in place
---@param given string[] each OUTPUT or OUTPUT:AXIS
return function(source, given)
  for _, text in ipairs(given) do
    local name, axis = text:match("^(.+):(%d%d?)$")
    if list.named(source.outputs, text) or not name then
      name, axis = text, nil
    end
    local output = list.named(source.outputs, name)
      or errors.within("--last_row", values.refuse_unknown, "output", name, source.outputs)
    if output.state then
      errors.input("--last_row: output %q is a state, which the next run needs whole; leave it out", name)
    end
    output.last_row = axis and tonumber(axis) + 1 or true
  end
end
