-- TFLite's layers with a memory. The reader gives them a further output for each variable that they read.
local E = require("ir.expr")
local S = require("ir.size")
local common = require("ops.common")
local dtypes = require("ir.dtypes")
local exact = require("ops.exact_products")
local fixed = require("ops.tflite.fixed_point")
local grids = require("ops.tflite.grids")
local list = require("base.list")
local operators = require("ops.tflite.operators")
local words = require("ops.tflite.words")

local define = operators.define

-- Places among an LSTM's inputs. Weights and biases come in fours: input, forget, candidate and output.
local FORWARD, RECURRENT, BIASES, HIDDEN, CELL = 2, 6, 13, 19, 20
local TANH = 4
-- The scales of a gate, before and after its curve.
local SUM_SCALE, GATE_SCALE = 2 ^ -12, 2 ^ -15

---@param x Operand int32
---@return Expr
local function as_word(x)
  return E.clamp(x, dtypes.int16.lowest, dtypes.int16.highest)
end

---@param b Builder
---@param inputs View[]
---@param first integer
---@param shape Size[] of each
---@param dtypes_allowed string[]
---@return View the four, one after another
local function stacked(b, inputs, first, shape, dtypes_allowed)
  return b:concat(
    list.map(list.range(first, first + 3), function(place)
      local part = inputs[place]
      common.demand(part, "it lacks input %d, as one with coupled gates does", place - 1)
      local is_allowed = list.index_of(dtypes_allowed, dtypes[part.dtype].compute)
      common.demand(is_allowed, "input %d is %s, which does not suit its first input", place - 1, part.dtype)
      return common.check_shape(part, "input " .. place - 1, shape)
    end),
    1
  )
end

---@param b Builder
---@param node TfliteCall
---@param x View [..., depth]
---@param grid TfliteGrid of x
---@param weights View [4 x units, depth]
---@param first integer their place among the inputs
---@param bias View?
---@return View [..., 4 x units] what x adds to the gates
local function shares_of(b, node, x, grid, weights, first, bias)
  if common.is_float(x) then
    local sums = b.multiplier:matmul(x, weights:move_axis(1, 2))
    return bias and b:map(sums + bias) or sums
  end
  local sums = exact.matmul(b, grids.factor(b, x, grid.zero), { levels = weights:move_axis(1, 2) })
  local dtype = x.dtype == "int16" and "int64" or "int32"
  local factors = list.flat_map(list.range(first, first + 3), function(place)
    return list.repeated(grid.scale * node.grids[place].scale / SUM_SCALE, S.high(weights.shape[1]) // 4)
  end)
  local total = bias and E.cast(sums, dtype) + b:cast(bias, dtype) or E.cast(sums, dtype)
  return b:map(E.cast(as_word(grids.rescaled(b, total, factors)), "int16"))
end

---@param b Builder
---@param node TfliteCall
---@param gate fun(index: integer): Expr
---@param cell View
---@return View hidden
---@return View cell
local function float_step(b, node, gate, cell)
  local sum = E.sigmoid(gate(2)) * cell + E.sigmoid(gate(1)) * E.tanh(gate(3))
  cell = b:map(node.cell_clip > 0 and E.clamp(sum, -node.cell_clip, node.cell_clip) or sum)
  return b:map(E.sigmoid(gate(4)) * E.tanh(cell)), cell
end

---As `float_step`.
local function integer_step(b, node, gate, cell)
  local scale, hidden = node.grids[CELL].scale, node.grids[HIDDEN]
  local function opening(index)
    return words.logistic(b, as_word(gate(index)) * 3)
  end
  local kept = as_word(fixed.times(opening(2) * E.cast(cell, "int32"), GATE_SCALE))
  local added = fixed.times(opening(1) * words.tanh(b, as_word(gate(3)) * 3), GATE_SCALE * GATE_SCALE / scale)
  local sum, clip = kept + as_word(added), math.floor(math.min(node.cell_clip / scale, dtypes.int16.highest))
  cell = b:map(E.cast(node.cell_clip > 0 and E.clamp(sum, -clip, clip) or as_word(sum), "int16"))
  local squashed =
    words.tanh(b, words.in_table_steps(E.cast(cell, "int32"), 2 ^ fixed.round(math.log(scale, 2))))
  return grids.stored(b, fixed.times(opening(4) * squashed, GATE_SCALE * GATE_SCALE / hidden.scale), hidden),
    cell
end

define("UNIDIRECTIONAL_SEQUENCE_LSTM", "recurrent", {
  inputs = "N" .. ("n"):rep(17) .. "NNnnnn",
  options = "71 activation:byte cell_clip:float - time_major:byte",
  types = "int8 int16 float32",
  lower = function(b, node, ...)
    local inputs = { ... }
    local x, is_float = inputs[1], common.is_float(inputs[1])
    for _, place in ipairs({ 10, 11, 12, 17, 18, 21, 22, 23, 24 }) do
      common.demand(not inputs[place], "it has peepholes, a projection or layer normalisation")
    end
    common.demand(node.activation == TANH, "its activation is not tanh")
    common.check_rank(x, "input", 3, 3)
    local cell_type = is_float and "float32" or "int16"
    local has_types = node.grids[HIDDEN].dtype == node.grids[1].dtype and node.grids[CELL].dtype == cell_type
    common.check(has_types and (is_float or node.grids[CELL].scale > 0), "its states do not suit its input")
    common.check(
      x:count() > 0 and inputs[HIDDEN]:count() > 0 and node.cell_clip >= 0,
      "it is empty, or its clip is negative"
    )
    x = node.time_major ~= 0 and x or x:move_axis(2, 1)
    local steps, batch, kinds = x.shape[1], x.shape[2], { is_float and "float32" or "int8" }
    local units = inputs[HIDDEN]:count() // batch
    for place = FORWARD, is_float and RECURRENT + 3 or 0 do
      inputs[place] = inputs[place] and grids.real_weights(b, node, inputs[place], place)
    end
    local forward = stacked(b, inputs, FORWARD, { units, x.shape[3] }, kinds)
    local recurrent = stacked(b, inputs, RECURRENT, { units, units }, kinds)
    local bias = stacked(b, inputs, BIASES, { units }, is_float and kinds or { "int32", "int64" })
    local projected = shares_of(b, node, x, node.grids[1], forward, FORWARD, bias)
    local states = list.map({ inputs[HIDDEN], inputs[CELL] }, function(state)
      return b:variable(b:cast(b:reshape(state, { batch, units }), dtypes[state.dtype].compute))
    end)
    local history = b:allocate(states[1].dtype, { steps, batch, units })
    b:loop(steps, function(at)
      local recalled = shares_of(b, node, states[1], node.grids[HIDDEN], recurrent, RECURRENT)
      local function gate(index)
        local function part(shares)
          return E.cast(shares:slice(2, (index - 1) * units, units), is_float and "float32" or "int32")
        end
        return part(at(projected, 1)) + part(recalled)
      end
      local hidden, cell = (is_float and float_step or integer_step)(b, node, gate, states[2])
      b:assign(at(history, 1), hidden)
      b:update(states, { hidden, cell })
    end)
    return node.time_major ~= 0 and history or history:move_axis(2, 1),
      b:reshape(states[1], inputs[HIDDEN].shape),
      b:reshape(states[2], inputs[CELL].shape)
  end,
})

define("SVDF", "recurrent", {
  inputs = "NTNnN",
  options = "6 rank:int activation:byte",
  types = "int8 float32",
  lower = function(b, node, x, features, taps, bias, state)
    common.check_rank(x, "input", 2, 2)
    common.check_rank(taps, "weight over time", 2, 2)
    local batch, filters, memory = x.shape[1], taps.shape[1], taps.shape[2]
    common.check(
      node.rank > 0 and filters % node.rank == 0 and memory > 0,
      "its rank is %d for %s",
      node.rank,
      taps.shape
    )
    local units, input, held = filters // node.rank, node.grids[1], node.grids[5]
    features = common.check_shape(features, "weight", { filters, x.shape[2] }):move_axis(1, 2)
    bias = common.check_shape(bias, "bias", { units })
    local newest
    if common.is_float(x) then
      newest = b.multiplier:matmul(x, features)
    else
      local sums = exact.matmul(b, grids.factor(b, x, input.zero), { levels = features })
      local steps = fixed.times(E.cast(sums, "int32"), input.scale * node.grids[2].scale / held.scale)
      -- TFLite Micro saturates before it adds the zero point, so the sum may wrap.
      local saturated = E.cast(grids.stored(b, steps, list.changed(held, { zero = 0 })), "int32")
      newest = b:map(E.cast(saturated + held.zero, state.dtype))
    end
    local older = b:reshape(state, { batch, filters, memory }):slice(3, 1, memory - 1)
    local window = b:concat({ older, newest:insert_axis(3) }, 3)
    local seen, weights = window:split_axis(2, { units, node.rank }), taps:split_axis(1, { units, node.rank })
    local terms = common.is_float(x) and seen * weights
      or (E.cast(seen, "int32") - held.zero) * E.cast(weights, "int32")
    local sums = b:reshape(b:reduce("add", terms, { 3, 4 }), { batch, units })
    local total = bias and sums + bias or sums
    -- TFLite Micro leaves the activation of integers to the output's range.
    return common.is_float(x) and grids.activated(total, node.activation) or grids.stored(
      b,
      fixed.times(total, held.scale * node.grids[3].scale / node.output.scale),
      node.output
    ),
      b:reshape(window, state.shape)
  end,
})
