-- Operators that work element by element need no mask: what is beyond an extent stays there.
local bands = require("ops.extents.bands")
local extents = require("ops.extents")
local list = require("base.list")
local rules = require("ops.extents.rules")

rules.define("elementwise", {
  lower = function(b, node, ordinary, ...)
    for index, x in ipairs(node.opset < 7 and { ... } or {}) do
      rules.need_static(x, ("input %d, before opset 7,"):format(index - 1))
    end
    local operands, sizes = extents.broadcast(b, { ... })
    local shape, axis = extents.bounds(sizes), extents.varying(sizes)[1]
    local cut = list.filter(list.range(1, #operands), function(index)
      local own = operands[index].shape
      return axis and (own[axis - #shape + #own] or 1) > 1
    end)
    if #cut == 0 then
      return extents.attach(b, ordinary(table.unpack(operands)):broadcast(shape), sizes)
    end
    local result = bands.run(b, {
      inputs = list.map(cut, function(index)
        return extents.attach(b, operands[index]:broadcast(shape), sizes)
      end),
      axis = axis,
      lower = function(...)
        local parts = list.slice(operands)
        for place, part in ipairs({ ... }) do
          parts[cut[place]] = part
        end
        return ordinary(table.unpack(parts)):broadcast((...).shape)
      end,
    })
    return extents.attach(b, result, sizes)
  end,
})

---@type fun(b: Builder, node: Call, ordinary: Ordinary, x: View, ...: View): View, ...
local function like_first(b, _, ordinary, x, ...)
  return table.unpack(list.map({ ordinary(x, ...) }, function(result)
    return extents.attach(b, result, extents.of(x))
  end))
end

---@type fun(b: Builder, node: Call, ordinary: Ordinary, x: View, ...: View): View
local function like_first_in_bands(b, _, ordinary, x, ...)
  local others = table.pack(...)
  local result = bands.run(b, {
    inputs = { x },
    axis = extents.varying(extents.of(x))[1],
    lower = function(part)
      return ordinary(part, table.unpack(others, 1, others.n))
    end,
  })
  return extents.attach(b, result, extents.of(x))
end

rules.define("cast", { lower = like_first_in_bands })
rules.define("Clip", { takes = { 1 }, lower = like_first_in_bands })
rules.define("Dropout, EyeLike, Identity, Trilu", { takes = { 1 }, lower = like_first })

rules.define("DequantizeLinear, QuantizeLinear", {
  takes = { 1 },
  lower = function(b, node, ordinary, x, scale, ...)
    if scale:count() > 1 then
      rules.need_static(x, "input", node.block_size == 0 and { node.axis % #x.shape + 1 } or nil)
    end
    return like_first(b, node, ordinary, x, scale, ...)
  end,
})
