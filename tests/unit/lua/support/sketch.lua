-- A small core graph, for testing one pass alone: build it, run the pass, and compare the printed result.

local Builder = require("ir.builder")
local list = require("base.list")
local luaunit = require("luaunit")
local printer = require("ir.printer")
local schema = require("cli.schema")
local settings = require("options.settings")
local tensor = require("ir.tensor")
local verify = require("ir.verify")
local view = require("ir.view")

---@class Sketch
---@field b Builder
---@field entry Entry
local Sketch = {}
Sketch.__index = Sketch

---@param given GivenSettings? as the command line gives them: { exact = true, knob = { "subpixel=0" } }
---@return Sketch
function Sketch.new(given)
  given = given or {}
  given.ignore_env, given.target = true, given.target or { "avx2" }
  local resolved = settings.resolve(schema, "inspect", "sketch.onnx", given)
  local b = Builder.new(resolved)
  local entry = { settings = resolved, nodes = b.nodes, sizes = {}, label = "" }
  for _, field in ipairs({
    "symbols",
    "inputs",
    "outputs",
    "states",
    "lengths",
    "cuts",
    "source_nodes",
    "plans",
    "rules",
  }) do
    entry[field] = {}
  end
  return setmetatable({ b = b, entry = entry }, Sketch)
end

---@param name string
---@param shape integer[]
---@param dtype string? float32 by default
---@param order integer[]? of its axes in memory
---@return View
function Sketch:input(name, shape, dtype, order)
  local whole = view.dense(tensor.new("input", name, dtype or "float32", list.product(shape)), shape, order)
  table.insert(self.entry.inputs, { name = name, view = whole })
  return whole
end

---@param name string
---@param shape integer[]
---@return View a float32 constant whose elements all differ, and are not whole
function Sketch:weights(name, shape)
  local constant = self.b:constant(
    "float32",
    shape,
    list.map(list.range(1, list.product(shape)), function(place)
      return 1 + place / 7
    end)
  )
  constant.tensor.name = name
  return constant
end

---Starts one of the user's nodes. What the builder adds from here on comes from it, and has its name.
---@param name string
---@param op string?
---@return Builder
function Sketch:node(name, op)
  local nodes = self.entry.source_nodes
  local source =
    { name = name, op = op or "Add", domain = "", inputs = {}, outputs = { name }, attributes = {} }
  nodes[#nodes + 1], source.position, self.b.source = source, #nodes + 1, source
  self.entry.plans[source] = { dtype = "float32", facts = { node = source, inputs = {}, outputs = {} } }
  return self.b
end

---@param side integer
---@return Geometry that keeps a map's size
local function square(side)
  local pad = side // 2
  return { kernel = { side, side }, strides = { 1, 1 }, dilations = { 1, 1 }, pads = { pad, pad } }
end

---@param name string
---@param x View [N, C, H, W]
---@param filters integer
---@param side integer of the kernel, odd
---@return View
function Sketch:conv(name, x, filters, side)
  local weights = self:weights("weights", { filters, x.shape[2], side, side })
  return self:node(name, "Conv"):conv(x, weights, 1, square(side), list.slice(x.shape, 3))
end

---@param name string
---@param x View [N, C, H, W]
---@return View the largest of each 3x3 window
function Sketch:pool(name, x)
  return self:node(name, "MaxPool"):pool("max", x, square(3), list.slice(x.shape, 3))
end

---Copies a value to an output, as the lowering does.
---@param name string
---@param value View
function Sketch:output(name, value)
  local whole = view.dense(tensor.new("output", name, value.dtype, value:count()), value.shape)
  table.insert(self.entry.outputs, { name = name, view = whole })
  self.b.source = nil
  self.b:assign(whole, value)
end

---@param ... fun(entry: Entry) passes, before and after each of which the graph must be sound
---@return string the graph as --dump_after prints it
function Sketch:after(...)
  verify(self.entry, "the sketch")
  for _, pass in ipairs({ ... }) do
    pass(self.entry)
    verify(self.entry, "the pass")
  end
  return printer.nodes(self.entry.nodes)
end

---@param pass fun(entry: Entry)
---@param expected string which may be indented as a whole
function Sketch:assert_after(pass, expected)
  local margin = expected:match("^ *")
  luaunit.assertEquals(
    "\n" .. self:after(pass),
    (("\n" .. expected):gsub("\n" .. margin, "\n"):gsub(" *$", ""))
  )
end

---@param pass fun(entry: Entry)
function Sketch:assert_unchanged_by(pass)
  self:assert_after(pass, self:after())
end

return Sketch
