-- Operators that stand for several plain ones. The reader takes such a node apart, so that every pass sees
-- the graph that an optimiser started from.
local errors = require("base.errors")
local list = require("base.list")
local registry = require("ops.registry")

local fused = {}

-- The last in which axes and the sizes of a Split are attributes.
local OPSET = 11

---Takes the names of a fused node's inputs, and gives those of its results.
---@alias Unfusing fun(parts: Parts, node: Call, ...: string): string?, ...

---@class Parts
---@field nodes SourceNode[]
---@field chief SourceNode? the one that keeps the fused node's name
---@field new_tensor fun(op: string): string
local Parts = {}
Parts.__index = Parts

local DOMAINS = { "", "com.microsoft", registry.INTERNAL }
local ATTRIBUTE_TYPES = { integer = "int", float = "float", string = "string", table = "ints" }

---@param op string of the first of those domains that has it
---@param inputs string[]
---@param values table<string, any>? its attributes
---@param count integer? of its outputs, if not 1
---@return string ...
function Parts:add(op, inputs, values, count)
  local node = { op = op, inputs = inputs, outputs = {}, attributes = {} }
  node.domain = list.find(DOMAINS, function(domain)
    return registry.domains[domain].operators[op]
  end)
  node.opset = math.min(OPSET, registry.domains[node.domain].newest_opset)
  for name, value in pairs(values or {}) do
    node.attributes[name] = { type = ATTRIBUTE_TYPES[math.type(value) or type(value)], value = value }
  end
  for index = 1, count or 1 do
    node.outputs[index] = self.new_tensor(op)
  end
  table.insert(self.nodes, node)
  return table.unpack(node.outputs)
end

---Likewise, for the part that does the fused node's main work.
---@param op string
---@param ... any as for `Parts:add`
---@return string ...
function Parts:main(op, ...)
  self:add(op, ...)
  self.chief = self.nodes[#self.nodes]
  return table.unpack(self.chief.outputs)
end

---Marks the latest part as one whose first input no narrow type rounds.
---@param ... string its outputs
---@return string ... those
function Parts:unrounded(...)
  self.nodes[#self.nodes].reads_unrounded = true
  return ...
end

---@param x string
---@param term string?
---@return string
function Parts:plus(x, term)
  return term and self:add("Add", { x, term }) or x
end

---@param is_used any
---@param what string an input or an output, by its name in the specification
function fused.refuse(is_used, what)
  if is_used then
    errors.input("its %s is not implemented; export the model without it", what)
  end
end

---@param operator Operator
---@param call Call
---@param inputs table<integer, any>
---@param new_tensor fun(op: string): string
---@return Parts
---@return table<integer, string> results
local function expand(operator, call, inputs, new_tensor)
  local parts = setmetatable({ nodes = {}, new_tensor = new_tensor }, Parts)
  local results =
    { operator.parts(parts, call, table.unpack(inputs, 1, math.max(#operator.inputs, #inputs))) }
  for index = 1, call.output_count do
    fused.refuse(call.wants(index) and not results[index], "output " .. index - 1)
  end
  return parts, results
end

---@param operator table<string, any> with `parts` in place of a lowering
---@return Operator
function fused.operator(operator)
  -- A faulty node stays whole, so that its fault is reported with the model's others.
  function operator.lower(_, call, ...)
    expand(operator, call, { ... }, tostring)
    errors.input("it is read only from ONNX files; write the plain operators that it stands for")
  end
  return operator
end

---@param family string of ONNX Runtime's domain
---@return fun(name: string, inputs: string, attributes: table<string, any>, parts: Unfusing)
function fused.family(family)
  local define = registry.family(family, "com.microsoft")
  return function(name, inputs, attributes, parts)
    define(name, "mixing", fused.operator({ inputs = inputs, attributes = attributes, parts = parts }))
  end
end

---@param node Call
---@param names string[]
---@return table<string, any> those of its attributes
function fused.passed_on(node, names)
  local values = {}
  for _, name in ipairs(names) do
    values[name] = node[name]
  end
  return values
end

---@param node SourceNode
---@param tensor_names NamePool
---@param node_names NamePool
---@return SourceNode[]? its parts, unless it is plain or faulty
function fused.split(node, tensor_names, node_names)
  local operator = registry.find(node)
  if not (operator and operator.parts) then
    return nil
  end
  return (
    errors.attempt(function()
      local inputs, given = {}, {}
      for index, name in ipairs(node.inputs) do
        inputs[index], given[index] = name ~= "" and name or nil, name ~= "" and {} or nil
      end
      local parts, results = expand(operator, registry.bind(operator, node, given), inputs, function(op)
        return tensor_names:invent({ ("%s/%s_output"):format(node.name, op) })
      end)
      local own_names = {}
      for index, name in pairs(results) do
        own_names[name] = node.outputs[index] ~= "" and node.outputs[index] or nil
      end
      local is_read = list.inverse(list.flat_map(parts.nodes, function(part)
        return part.inputs
      end))
      for _, part in ipairs(parts.nodes) do
        part.name = part == parts.chief and node.name or node_names:invent({ node.name .. "/" .. part.op })
        part.inputs = list.map(part.inputs, function(name)
          return own_names[name] or name
        end)
        part.outputs = list.map(part.outputs, function(name, index)
          return own_names[name] or (index == 1 or is_read[name]) and name or ""
        end)
      end
      return parts.nodes
    end)
  )
end

return fused
