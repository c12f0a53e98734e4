-- The C tables that describe each entry's inputs and outputs. runtime/descriptors.h has their types.
local S = require("ir.size")
local SizeWriter = require("emit.sizes")
local c = require("kernels.text.c")
local dtypes = require("ir.dtypes")
local faces = require("emit.faces")
local interface = require("emit.interface")
local list = require("base.list")
local symbols = require("emit.symbols")

---@class SignatureWriter
---@field api Interface
---@field names Symbols
---@field suffix string
---@field has table<string, boolean> the kinds of axis that occur
---@field derived Size[]
---@field axes { name: string, text: string }[]
local SignatureWriter = {}
SignatureWriter.__index = SignatureWriter

---@param kind string
---@param name string?
---@param size Size
---@param place integer
---@return string
local function varying_axis(kind, name, size, place)
  local least, most = math.max(S.low(size), 0), S.high(size)
  return ("{%s, %d, %d, INGOT_%s, %d}"):format(
    name and c.string(name) or "NULL",
    least,
    most,
    kind:upper(),
    place
  )
end

---@param size Size
---@param place_in_shapes integer?
---@return string
function SignatureWriter:axis(size, place_in_shapes)
  local kind, place = "derived", list.index_of(self.api.sizes, self.names.sizes[S.atom(size)])
  if not S.is_symbolic(size) then
    self.has.fixed = true
    return ("FIXED(%d)"):format(size)
  elseif S.has_extent({ size }) then
    kind, place = "measured", assert(place_in_shapes)
  elseif place then
    kind = "given"
  else
    self.derived = list.unique(list.join(self.derived, { size }))
    place = list.index_of(self.derived, size)
  end
  self.has[kind] = true
  return varying_axis(kind, interface.formula(size), size, place - 1)
end

---@param axes string[]
---@return string the name of an array of them, which equal ones share
function SignatureWriter:array(axes)
  local text = table.concat(axes, ", ")
  if axes[1] and not list.find_by(self.axes, "text", text) then
    table.insert(self.axes, { name = "axes_" .. #self.axes .. self.suffix, text = text })
  end
  return axes[1] and list.find_by(self.axes, "text", text).name or "NULL"
end

---@param port Port
---@param shape_start integer?
---@return string
function SignatureWriter:row(port, shape_start)
  local view, bytes = port.view, dtypes[port.view.dtype].bytes
  local axes = self:array(list.map(view.shape, function(size, axis)
    return self:axis(size, shape_start and shape_start + axis)
  end))
  local most_bytes = S.high(view:count()) * bytes
  return table.concat(
    { c.string(port.name), c.string(view.dtype), bytes, most_bytes, #view.shape, axes },
    ", "
  )
end

---@param entry Entry
---@return { name: string, rows: string[], fields: string[] }
function SignatureWriter:signature(entry)
  local name, rows = "tensors" .. symbols.suffix(entry), {}
  for index, port in ipairs(list.join(entry.inputs, entry.outputs)) do
    rows[index] = self:row(port, (self.names.outputs[index - #entry.inputs] or {}).shape_start)
  end
  local sizes = list.map(self.api.sizes, function(size, place)
    local atom = list.find(entry.symbols, function(symbol)
      return self.names.sizes[symbol] == size
    end)
    return varying_axis(
      "given",
      atom and atom.name or size,
      atom and S.of(atom) or entry.sizes[place],
      place - 1
    )
  end)
  local outputs = name .. " + " .. #entry.inputs
  local fields = { #entry.inputs, #entry.outputs, #sizes, name, outputs, self:array(sizes) }
  return { name = name, rows = rows, fields = fields }
end

---@param program Program
---@param api Interface
---@return table what templates/unit/descriptors.c.in reads
return function(program, api)
  local names = symbols.of(program)
  local writer =
    setmetatable({ api = api, names = names, has = {}, derived = {}, axes = {} }, SignatureWriter)
  writer.suffix = faces.suffix(program.module.name)
  local signatures = list.map(program.module.entries, function(entry)
    return writer:signature(entry)
  end)
  writer.has.given = writer.has.given or api.held[1] ~= nil
  local formulas, locals = SizeWriter.formulas(writer.derived, names, api)
  return {
    has = writer.has,
    axes = writer.axes,
    signatures = signatures,
    locals = locals,
    formulas = formulas,
  }
end
