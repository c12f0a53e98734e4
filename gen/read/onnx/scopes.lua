-- What names mean at each place in an ONNX model: in the main graph, in a subgraph, or in one call of a
-- function. Outside functions a tensor keeps its name; inside, each call gets tensors of its own.

local errors = require("base.errors")
local limits = require("base.limits")
local registry = require("ops.registry")

local scopes = {}

---@class BoundAttribute
---@field message table an Attribute of onnx.proto
---@field scope Scope where it was written

---@class Scope
---@field depth integer
---@field opsets table<string, integer> by domain
---@field place string "", or the path of the enclosing subgraph or call with a closing slash
---@field call string? the name of the enclosing function call
---@field arguments table<string, BoundAttribute> that call's attributes
---@field tensors table<string, string> the names in a function's text, to those in the source graph
---@field outer Scope? around a subgraph

---@param domain string?
---@return string
function scopes.domain(domain)
  if domain == registry.INTERNAL or domain == registry.TFLITE then
    return "the model's " .. domain
  end
  return domain ~= "ai.onnx" and domain or ""
end

---@param messages table[]? Opsets of onnx.proto
---@param inherited table<string, integer>?
---@return table<string, integer>
local function read_opsets(messages, inherited)
  local opsets = setmetatable({}, { __index = inherited })
  for _, opset in ipairs(messages or {}) do
    opsets[scopes.domain(opset.domain)] = opset.version
  end
  return opsets
end

---@param scope Scope
---@param node_name string
---@return integer
local function deeper(scope, node_name)
  if scope.depth >= limits.nesting then
    errors.input(
      "node %s: subgraphs and calls are nested deeper than the limit of %d; does a function call itself?",
      errors.quote(node_name),
      limits.nesting
    )
  end
  return scope.depth + 1
end

---@param model table a Model of onnx.proto
---@return Scope
function scopes.of_model(model)
  return { depth = 0, opsets = read_opsets(model.opsets), place = "", arguments = {}, tensors = {} }
end

---@param outer Scope where the subgraph was written
---@param user Scope that of the node which holds it: another, if the subgraph was a function's argument
---@param node_name string
---@param attribute_name string
---@return Scope
function scopes.of_subgraph(outer, user, node_name, attribute_name)
  return {
    depth = deeper(user, node_name),
    opsets = outer.opsets,
    place = node_name .. "/" .. attribute_name .. "/",
    call = outer.call,
    arguments = outer.arguments,
    tensors = {},
    outer = outer,
  }
end

---The caller fills in `arguments` and `tensors`.
---@param caller Scope
---@param call_name string
---@param definition table a Function of onnx.proto
---@return Scope
function scopes.of_call(caller, call_name, definition)
  return {
    depth = deeper(caller, call_name),
    opsets = read_opsets(definition.opsets, caller.opsets),
    place = call_name .. "/",
    call = call_name,
    arguments = {},
    tensors = {},
  }
end

---@param scope Scope
---@param name string a tensor, as the model's text has it
---@return string name in the source graph
function scopes.resolve(scope, name)
  if not scope.call or name == "" then
    return name
  end
  ---@type Scope?
  local level = scope
  while level and not level.tensors[name] do
    level = level.outer
  end
  if not level then
    local undefined = "node %s: its function reads the tensor %s, which nothing defines; export it again"
    return errors.input(undefined, errors.quote(scope.call), errors.quote(name))
  end
  return level.tensors[name]
end

---@param scope Scope
---@param message table an Attribute of onnx.proto
---@return BoundAttribute? attribute nil if it refers to an argument that the call omits
function scopes.bind(scope, message)
  if (message.reference or "") ~= "" then
    return scope.arguments[message.reference]
  end
  return { message = message, scope = scope }
end

return scopes
