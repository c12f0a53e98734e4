-- Plans the epilogue of a layer that goes pixel by pixel. Its integers for each column lie in one table of
-- terms, so that one register reaches them all. The first term is where the sums start, and holds the bias.
local E = require("ir.expr")
local Formula = require("kernels.text.formula")
local S = require("ir.size")
local c = require("kernels.text.c")
local code = require("kernels.text.code")
local constants = require("ir.constants")
local in_quads = require("kernels.pixels.quads")
local index = require("kernels.text.index")
local integers = require("base.integers")
local list = require("base.list")
local loops = require("kernels.text.loops")
local pixel_layer = require("ir.pixel_layer")
local tensor = require("ir.tensor")
local tier = require("ir.expr.tier")

local RESULT, LEAST_MULTIPLIER = E.result("int32"), 1 << 30

---@param expr Expr
---@return integer[]? its value in each column, if it loads constant integers that all pixels share
local function by_column(expr)
  local source = expr.op == "load"
    and (expr.dtype == "int32" or tier.is_short_integer(expr.dtype))
    and expr.view
  if not (source and source:is_constant()) then
    return nil
  end
  local own = source:unbroadcast()
  return own:count() == source.shape[#source.shape]
      and own.shape[#own.shape] == own:count()
      and constants.values(own)
    or nil
end

---@param epilogue Expr
---@return Expr without its bias
---@return integer[] that
local function without_bias(epilogue)
  local users = list.filter(E.walk(epilogue), function(expr)
    return list.index_of(expr.args, RESULT) ~= nil
  end)
  local sum = #users == 1 and users[1].op == "add" and users[1]
  local bias = sum and by_column(sum.args[sum.args[1] == RESULT and 2 or 1])
  return sum and bias and E.replace(epilogue, sum, RESULT) or epilogue, bias or {}
end

---@param expr Expr int32
---@param count integer of columns
---@return integer[]? its value in each, if it is a literal or such a load
local function known_values(expr, count)
  local is_widened = expr.op == "cast" and tier.is_short_integer(expr.args[1].dtype)
  return expr.value and list.repeated(expr.value, count) or by_column(is_widened and expr.args[1] or expr)
end

---Most rescalings have a multiplier with its top bit set, and shift by at least one place. The targets have a
---short form for that. A channel whose multiplier is 0 joins them, by shifting out all of its bits.
---@param epilogue Expr
---@param output View
---@return Expr
---@return table<Expr, boolean> the rescalings in it that have that form
local function with_short_rescalings(epilogue, output)
  local count, are_short = S.high(output.shape[#output.shape]), {}
  local function operand(values, purpose)
    local constant = tensor.for_purpose(constants.from_values(purpose, "int32", { count }, values), purpose)
    return #list.unique(values) == 1 and E.const("int32", values[1])
      or E.load(constant:broadcast(output.shape))
  end
  return E.substitute(epilogue, function(expr, args)
    local multipliers = expr.op == "rescale" and known_values(args[2], count)
    local places = multipliers and known_values(args[3], count)
    if not (multipliers and places) then
      return nil
    end
    for column, multiplier in ipairs(multipliers) do
      if multiplier == 0 then
        multipliers[column], places[column] = LEAST_MULTIPLIER, 32
      elseif multiplier < LEAST_MULTIPLIER or places[column] < 1 or places[column] > 31 then
        return nil
      end
    end
    local short =
      E.with_args(expr, { args[1], operand(multipliers, "multiplier"), operand(places, "places") })
    are_short[short] = tier.varying(short, #output.shape)[short]
    return are_short[short] and short or nil
  end),
    are_short
end

---@param kernel Kernel
---@param terms { name: string, values: integer[] }[]
---@param count integer of columns
---@param width integer of a panel
---@return string pointer
local function table_of(kernel, terms, count, width)
  local values, panels = {}, integers.ceil_div(count, width)
  for first = 1, count, width do
    for _, term in ipairs(terms) do
      for column = first, first + width - 1 do
        values[#values + 1] = ((term.values[column] or 0) + (1 << 31) & 0xffffffff) - (1 << 31)
      end
    end
  end
  local made = constants.from_values(kernel.node.weights.tensor.name, "int32", { #values }, values)
  local layout = c.layout({ { panels, "panels" }, { #terms, "terms" }, { width, "columns" } })
  local names = table.concat(list.names(terms), ", ")
  return kernel:pointer(
    tensor.for_purpose(made, "terms"),
    "terms",
    ("%s; the terms are %s"):format(layout, names)
  )
end

---@param kernel Kernel
---@param problem Contraction
---@param width integer the columns that a pixel finishes at once
---@param pixels { at: Index, exists: Condition }[] those of a tile
---@param offsets integer[] to add to each column's sum
---@return table plan for pixels/finish.c.in and pixels/store.c.in
return function(kernel, problem, width, pixels, offsets)
  local output, count = kernel.node.output, problem.columns --[[@as integer]]
  local unbiased, bias = without_bias(kernel.node.epilogue)
  local epilogue, are_short = with_short_rescalings(unbiased, output)
  local starts = list.map(list.range(1, count), function(column)
    return (bias[column] or 0) + (offsets[column] or 0)
  end)
  local terms, names, rank =
    { { name = "the sum's start with its bias", values = starts } }, {}, #output.shape
  local namer = c.namer()
  for _, expr in ipairs(E.walk(epilogue)) do
    local values = count > 1 and by_column(expr)
    if values then
      names[expr.view] = namer:fresh("column_", expr.view.tensor.purpose or "term")
      terms[#terms + 1] = { name = names[expr.view], values = values }
    end
  end
  local formula = Formula.new(kernel, {
    counters = {
      { variable = index.counter("pixel", problem.rows), axes = problem.row_axes },
      { variable = index.counter("column", count), axes = { rank } },
    },
    axis = rank,
    vector = true,
  })
  function formula.load(self, source, ...)
    return names[source] or Formula.load(self, source, ...)
  end
  function formula.operation(self, expr, operands, varying)
    return are_short[expr] and code.format("vi_rescale_down(%s)", operands)
      or Formula.operation(self, expr, operands, varying)
  end
  local statements = formula:store(output, epilogue):statements()
  local is_dense = list.all(list.join(E.views(epilogue), { output }), function(source)
    return names[source] ~= nil or source.strides[rank] == 0 or source.strides[rank] == 1
  end)
  -- Vectors gain one pixel little, and saving their registers would treble its stack.
  local quads = is_dense
    and problem.rows > 1
    and count % pixel_layer.QUAD == 0
    and in_quads(statements, kernel.target)
  local vector, columns = quads and "vq" or "vi", loops.over("column", 0, count, width)
  local others = list.names(list.slice(terms, 2))
  local parameters = list.map(others, function(name)
    return code.format("%s %s", vector, name)
  end)
  local vectors = list.map(list.range(0, quads and 0 or math.min(width, count) - 1), function(v)
    return {
      terms = list.map(others, function(name, place)
        return code.binding(
          vector,
          name,
          code.format("%s_load(%s)", vector, index.at("terms", place * width + v))
        )
      end),
      calls = list.map(pixels, function(pixel, r)
        local result = not quads and code.format("sums[%d]", (r - 1) * width + v)
          or kernel.node.kind == "window" and "quad"
          or code.format("vq_of(sums)")
        local exists = index.all({ pixel.exists, index.less(columns.at + v, count) })
        return {
          exists = exists,
          pixel = pixel.at,
          column = columns.at + v,
          values = list.join(others, { result }),
        }
      end),
    }
  end)
  return {
    statements = quads or statements,
    terms_and_type = list.join(parameters, { vector }),
    is_quad = quads and true or false,
    columns = columns,
    vectors = vectors,
    table = table_of(kernel, terms, count, width),
    step = #terms * width,
    starts = list.map(list.range(0, #pixels * width - 1), function(place)
      return code.format("terms[%d]", place % width)
    end),
  }
end
