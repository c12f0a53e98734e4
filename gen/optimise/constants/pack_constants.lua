-- Stores the constants of 2-bit and 4-bit types packed, and has expressions shift their elements out.
--
-- A tensor is cut into as many parts as a byte has room for, and each part lies in its own bits of the same
-- bytes. Each part also repeats the start of the next, so a row never changes parts, and loads as vectors.
local Builder = require("ir.builder")
local E = require("ir.expr")
local S = require("ir.size")
local codes = require("ir.expr.codes")
local constants = require("ir.constants")
local dtypes = require("ir.dtypes")
local evaluate = require("ir.builder.evaluate")
local graph = require("ir.graph")
local integers = require("base.integers")
local list = require("base.list")
local tensor = require("ir.tensor")
local tier = require("ir.expr.tier")
local view = require("ir.view")

-- Packing fewer saves less than the code that it adds.
local FEWEST_ELEMENTS = 512

-- What the parts repeat is at most one in so many of the elements.
local OVERLAP_SHARE = 64

---@param source View?
---@return boolean
local function is_packable(source)
  return source ~= nil
    and source.tensor.role == "constant"
    and dtypes[source.dtype].bits <= 4
    and source.tensor.size >= FEWEST_ELEMENTS
end

---@param source View
---@return Size[] within the strides of the axes that stay in one part, and 0 for the others
---@return Size[] between the reverse
---@return integer span how far the first reach
local function divide_axes(source)
  local within, between, span = list.repeated(0, #source.shape), list.slice(source.strides, 1), 0
  local order = source:memory_order()
  for place = #order, 1, -1 do
    local axis = order[place]
    local stride = source.strides[axis]
    local further = math.type(stride) and stride > 0 and span + stride * (S.high(source.shape[axis]) - 1)
    if further and further <= source.tensor.size // OVERLAP_SHARE then
      within[axis], between[axis], span = S.high(stride), 0, S.high(further)
    end
  end
  return within, between, span
end

---@param owner Tensor
---@return integer the distance between the starts of its parts
local function part_length(owner)
  return integers.ceil_div(S.high(owner.size), 8 // dtypes[owner.dtype].bits)
end

---@param owner Tensor
---@param overlap integer
---@return Tensor of bytes
local function pack(owner, overlap)
  local bits, length = dtypes[owner.dtype].bits, part_length(owner)
  local bytes = constants.new(owner.name, "uint8", { length + overlap })
  for part = 0, 8 // bits - 1 do
    local count = math.min(length + overlap, S.high(owner.size) - part * length)
    local code = codes.number(E.load(view.new(owner, { count }, { 1 }, part * length)))
    local output = bytes:slice(1, 0, count)
    local joined = E.bor(output, E.cast(code * (1 << part * bits), "uint8"))
    evaluate.node(Builder.assignment(output, joined))
  end
  local layout = "with %s element %d * k + i in byte i, from bit %d * k"
  bytes.tensor.value, bytes.tensor.layout = owner.value, layout:format(owner.dtype, length, bits)
  return tensor.for_purpose(bytes, "packed levels").tensor
end

---@param read Expr a load or a gather
---@param address Expr? the gather's
---@param bytes Tensor
---@return Expr the element's code, as codes.number gives it
local function unpacked(read, address, bytes)
  local source = assert(read.view)
  local bits, length = dtypes[source.dtype].bits, part_length(source.tensor)
  local counter = tier.fits_int32(0, source.tensor.size) and "int32" or "int64"
  local within, between = divide_axes(source)
  local start = E.cast(view.new(tensor.index, source.shape, between, source.offset), counter)
  if address then
    local is_zero = source.offset == 0 and list.equal(between, list.repeated(0, #between))
    start = is_zero and E.cast(address, counter) or start + E.cast(address, counter)
  end
  local part = start / length
  local byte = E.gather(view.new(bytes, source.shape, within, 0), start - part * length)
  return E.band(
    E.cast(E.shr(E.cast(byte, "uint32"), E.cast(part * bits, "uint32")), "int32"),
    (1 << bits) - 1
  )
end

---@param entry Entry
return function(entry)
  local overlaps, packings, readers = {}, {}, {}
  for _, node in ipairs(graph.flatten(entry.nodes)) do
    for _, field in ipairs(graph.kinds[node.kind].exprs) do
      for _, source in ipairs(list.filter(E.views(node[field]), is_packable)) do
        overlaps[source.tensor] = math.max(overlaps[source.tensor] or 0, (select(3, divide_axes(source))))
        readers[#readers + 1] = { node = node, field = field }
      end
    end
  end
  for _, reader in ipairs(readers) do
    local numbers = {}
    reader.node[reader.field] = E.substitute(reader.node[reader.field], function(expr, args)
      if not is_packable(expr.view) then
        return numbers[expr]
      end
      local owner = expr.view.tensor
      packings[owner] = packings[owner] or pack(owner, overlaps[owner])
      local number = unpacked(expr, args[1], packings[owner])
      numbers[codes.number(expr)] = number
      return codes.of_number(number, owner.dtype)
    end)
  end
end
