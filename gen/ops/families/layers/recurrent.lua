-- RNN, GRU and LSTM. One product projects the inputs of all steps; a loop does what needs the state.
local E = require("ir.expr")
local S = require("ir.size")
local common = require("ops.common")
local dtypes = require("ir.dtypes")
local list = require("base.list")
local registry = require("ops.registry")
local wording = require("base.wording")

local define = registry.family("Recurrent layers")

---@alias Activation fun(x: Operand): Operand

-- stylua: ignore
local activation_names = {
  "Relu", "Tanh", "Sigmoid", "Affine", "LeakyRelu", "ThresholdedRelu", "ScaledTanh", "HardSigmoid", "Elu",
  "Softsign", "Softplus",
}

-- The others are operators too. A parameter that is `false` has no default.
local own_activations = {
  Affine = {
    attributes = { alpha = 1.0, beta = 0.0 },
    lower = function(_, node, x)
      return x * node.alpha + node.beta
    end,
  },
  ScaledTanh = {
    attributes = { alpha = false, beta = false },
    lower = function(_, node, x)
      return E.tanh(x * node.beta) * node.alpha
    end,
  },
}

---@param b Builder
---@param node Call
---@param names string[]
---@return Activation[]
local function read_activations(b, node, names)
  local unused = { alpha = list.slice(node.activation_alpha), beta = list.slice(node.activation_beta) }
  local activations = list.map(names, function(given)
    local name = wording.meant(given, activation_names)
    common.check(name, "the activation %q is none of %s", given, table.concat(activation_names, ", "))
    local operator, call = own_activations[name] or registry.onnx.operators[name], { opset = node.opset }
    for _, parameter in ipairs({ "alpha", "beta" }) do
      local default = (operator.attributes or {})[parameter]
      if default ~= nil then
        call[parameter] = table.remove(unused[parameter], 1) or default
        common.check(call[parameter], "%s needs a value in activation_%s", name, parameter)
      end
    end
    return function(x)
      return operator.lower(b, call, x)
    end
  end)
  for _, parameter in ipairs({ "alpha", "beta" }) do
    local is_used_up = #unused[parameter] == 0
    common.check(is_used_up, "activation_%s has more values than its activations take", parameter)
  end
  return activations
end

---What a cell needs for one step in one direction. Its operands are [batch, hidden].
---@class Step
---@field b Builder
---@field node Call
---@field states View[] before the step; the first is the hidden one
---@field activations Activation[]
---@field peepholes View? [3, hidden]
---@field inputs View[] each gate's share from X, with its bias
---@field recur fun(hidden: View, first: integer, count: integer): View, ... those gates' shares from it
---@field keep fun(state: integer, value: Operand): View sets a state; its old value is then gone

---@param step Step
---@param activation integer
---@param sum Operand
---@return Operand
local function gate(step, activation, sum)
  local clip = step.node.clip
  return step.activations[activation](clip and E.clamp(sum, -clip, clip) or sum)
end

---@param step Step
local function rnn_cell(step)
  step.keep(1, gate(step, 1, step.inputs[1] + step.recur(step.states[1], 1, 1)))
end

---@param step Step
local function gru_cell(step)
  local hidden, inputs, is_linear = step.states[1], step.inputs, step.node.linear_before_reset ~= 0
  local shares = { step.recur(hidden, 1, is_linear and 3 or 2) }
  local update, reset = gate(step, 1, inputs[1] + shares[1]), gate(step, 1, inputs[2] + shares[2])
  local recalled = is_linear and reset * shares[3] or step.recur(step.b:map(reset * hidden), 3, 1)
  step.keep(1, (1 - update) * gate(step, 2, inputs[3] + recalled) + update * hidden)
end

---@param step Step
local function lstm_cell(step)
  local INPUT, OUTPUT, FORGET, CANDIDATE = 1, 2, 3, 4
  local shares, cell = { step.recur(step.states[1], 1, 4) }, step.states[2]
  local function opening(index)
    local sum = step.inputs[index] + shares[index]
    return gate(step, 1, step.peepholes and sum + step.peepholes:select(1, index - 1) * cell or sum)
  end
  local forget = step.node.input_forget ~= 0 and 1 - opening(INPUT) or opening(FORGET)
  cell =
    step.keep(2, forget * cell + opening(INPUT) * gate(step, 2, step.inputs[CANDIDATE] + shares[CANDIDATE]))
  step.keep(1, opening(OUTPUT) * step.activations[3](cell))
end

---@class Cell
---@field gates integer
---@field states string[] the names of their initial values
---@field activations string[] the defaults for one direction
---@field advance fun(step: Step)

---One direction of a layer.
---@class Pass
---@field cell Cell
---@field node Call
---@field activations Activation[]
---@field projected View [steps, batch, gates x hidden], in the order of running
---@field active View? [steps, batch, 1], likewise: false beyond a sequence's end
---@field weights View [hidden, gates x hidden]
---@field multiply fun(x: View, weights: View): View by those
---@field bias View? [gates x hidden]
---@field peepholes View?

---@param x View [batch, count x hidden]
---@param count integer
---@return View[]
local function by_gate(x, count)
  local size = x.shape[2] // count
  return list.map(list.range(0, count - 1), function(index)
    return x:slice(2, index * size, size)
  end)
end

---@param b Builder
---@param pass Pass
---@param states View[]
---@param at fun(x: View, axis: integer): View
---@param store fun(state: integer, value: Operand): View
local function advance(b, pass, states, at, store)
  local size = pass.weights.shape[1]
  pass.cell.advance({
    b = b,
    node = pass.node,
    states = states,
    activations = pass.activations,
    peepholes = pass.peepholes,
    inputs = by_gate(at(pass.projected, 1), pass.cell.gates),
    recur = function(hidden, first, count)
      local start, width = (first - 1) * size, count * size
      local shares = pass.multiply(hidden, pass.weights:slice(2, start, width))
      return table.unpack(
        by_gate(pass.bias and b:map(shares + pass.bias:slice(1, start, width)) or shares, count)
      )
    end,
    keep = function(state, value)
      return store(state, pass.active and E.where(at(pass.active, 1), value, states[state]) or value)
    end,
  })
end

---@param b Builder
---@param pass Pass of one step
---@param initial View[]
---@return View history [1, batch, hidden]
---@return View[] final
local function run_once(b, pass, initial)
  local final = {}
  local function only(x, axis)
    return x:select(axis, 0)
  end
  advance(b, pass, initial, only, function(state, value)
    final[state] = b:map(value, { shape = initial[state].shape })
    return final[state]
  end)
  return final[1]:insert_axis(1), final
end

---Each step reads its hidden state from one row of the history and writes the next, so nothing is copied.
---@param b Builder
---@param pass Pass
---@param initial View[]
---@return View history [steps, batch, hidden]
---@return View[] final
local function run_loop(b, pass, initial)
  local steps = pass.projected.shape[1]
  local rows = b:allocate(initial[1].dtype, list.join({ steps + 1 }, initial[1].shape))
  local history, memory = rows:slice(1, 1, steps), initial[2] and b:variable(initial[2])
  b:assign(rows:select(1, 0), initial[1])
  -- Every step reads all the weights, so transposing run-time ones pays.
  pass.weights = pass.weights:is_constant() and pass.weights or b:copy(pass.weights)
  b:loop(steps, function(at)
    local places = { at(history, 1), memory }
    advance(b, pass, { at(rows:slice(1, 0, steps), 1), memory }, at, function(state, value)
      b:assign(places[state], value)
      return places[state]
    end)
  end)
  return history, { rows:select(1, steps), memory }
end

---@param b Builder
---@param lengths View
---@param steps Size
---@param batch Size
---@return View? [steps, batch, 1], unless every sequence is known to be whole
local function active_steps(b, lengths, steps, batch)
  local length = E.cast(common.check_shape(lengths, "sequence_lens", { batch }):insert_axis(2), "int64")
  if steps == 0 or b:always(E.eq(length, steps)) then
    return nil
  end
  -- A negative length is out of range, not counted from the end.
  length = E.checked(E.where(E.lt(length, 0), steps + 1, length), steps + 1)
  return b:map(E.lt(E.coordinate({ steps, batch, 1 }, 1), length))
end

---@param cell Cell
---@param node Call
---@param directions integer
---@return string[]
local function activation_list(cell, node, directions)
  local names = node.activations or list.join(cell.activations, directions == 2 and cell.activations or {})
  local wanted = directions * #cell.activations
  -- RNN's default in ONNX has two entries even for one direction, and exporters write it out.
  local is_doubled = wanted == 1 and #names == 2 and names[1] == names[2]
  common.check(#names == wanted or is_doubled, "it has %d activations but must have %d", #names, wanted)
  return names
end

---@param cell Cell
---@param b Builder
---@param node Call
---@param inputs View[] X, W, R, B, sequence_lens, the initial states and P, with gaps
---@param multiplier fun(place: integer, direction: integer): (fun(x: View, weights: View): View) for W or R
---@return View ... Y, then the final states
local function lower_layer(cell, b, node, inputs, multiplier)
  local x, w, r, bias, lengths = table.unpack(inputs, 1, 5)
  local peepholes, compute = inputs[8], dtypes[x.dtype].compute
  common.check_rank(x, "X", 3, 3)
  common.check_rank(r, "R", 3, 3)
  ---Between the model's layout and that with the batch second, either way.
  local function relaid(value)
    return node.layout == 1 and value:move_axis(1, 2) or value
  end
  x = relaid(x)
  local steps, batch, size = x.shape[1], x.shape[2], S.fixed(r.shape[3], "its hidden size")
  local directions, width = node.direction == "bidirectional" and 2 or 1, cell.gates * size
  local agrees = (node.hidden_size or size) == size
  common.check(agrees, "hidden_size is %s but its R is for %d", node.hidden_size, size)
  common.check((node.clip or 0) >= 0, "clip is %s but must not be negative", node.clip)
  w = common.check_shape(w, "W", { directions, width, S.agreed(x.shape[3], w.shape[3] or 0) or x.shape[3] })
  r = common.check_shape(r, "R", { directions, width, size })
  bias = common.check_shape(bias, "B", { directions, 2 * width })
  peepholes = common.check_shape(peepholes, "P", { directions, 3 * size })
  local state_shape = node.layout == 1 and { batch, directions, size } or { directions, batch, size }
  local initial = list.map(cell.states, function(name, index)
    local given = common.check_shape(inputs[5 + index], name, state_shape)
    return relaid(b:cast(given or b:fill(compute, state_shape, 0), compute))
  end)
  local activations = read_activations(b, node, activation_list(cell, node, directions))
  local active = lengths and active_steps(b, lengths, steps, batch)

  local histories, finals = {}, {}
  for direction = 0, directions - 1 do
    local function in_order(value)
      return (direction == 1 or node.direction == "reverse") and value:reverse(1) or value
    end
    local function own(value)
      return value:select(1, direction)
    end
    local projected = multiplier(2, direction)(x, own(w):move_axis(1, 2))
    local history, final = (steps == 1 and run_once or run_loop)(b, {
      cell = cell,
      node = node,
      activations = list.slice(activations, direction * #cell.activations + 1),
      projected = in_order(bias and b:map(projected + own(bias):slice(1, 0, width)) or projected),
      active = active and in_order(active),
      weights = own(r):move_axis(1, 2),
      multiply = multiplier(3, direction),
      bias = bias and own(bias):slice(1, width, width),
      peepholes = peepholes and own(peepholes):split_axis(1, { 3, size }),
    }, list.map(initial, own))
    histories[direction + 1], finals[direction + 1] = in_order(history):insert_axis(2), final
  end

  local y = b:concat(histories, 2)
  y = active and b:map(E.where(active:insert_axis(2), y, 0)) or y
  local has_steps = active and E.choose(S.less(0, steps), active:select(1, 0), 1) --[[@as Operand]]
  local states = list.map(cell.states, function(_, index)
    local pieces = list.map(finals, function(final)
      return (active and b:map(E.where(has_steps, final[index], 0)) or final[index]):insert_axis(1)
    end)
    return relaid(b:concat(pieces, 1))
  end)
  return node.layout == 1 and y:move_axis(3, 1) or y, table.unpack(states)
end

---@param name string
---@param attributes table<string, any> besides the shared ones
---@param cell Cell
local function define_layer(name, attributes, cell)
  attributes.activation_alpha, attributes.activation_beta =
    registry.optional("floats", {}), registry.optional("floats", {})
  attributes.activations, attributes.clip = registry.optional("strings"), registry.optional("float")
  attributes.direction = registry.choice("forward", "reverse", "bidirectional")
  attributes.hidden_size, attributes.layout = registry.optional("int"), registry.choice(0, 1)
  -- Before opset 7, this only says whether Y may be left out.
  attributes.output_sequence = 0
  define(name, "recurrent", {
    inputs = #cell.states == 2 and "FTTtifff" or "FTTtif",
    attributes = attributes,
    note = "A sequence of length 0 has final states of 0, as in ONNX Runtime.",
    lower = function(b, node, ...)
      return lower_layer(cell, b, node, { ... }, function()
        return function(x, weights)
          return b:matmul(x, weights)
        end
      end)
    end,
  })
end

define_layer("RNN", {}, { gates = 1, states = { "initial_h" }, activations = { "Tanh" }, advance = rnn_cell })

define_layer("GRU", { linear_before_reset = 0 }, {
  gates = 3,
  states = { "initial_h" },
  activations = { "Sigmoid", "Tanh" },
  advance = gru_cell,
})

local LSTM = {
  gates = 4,
  states = { "initial_h", "initial_c" },
  activations = { "Sigmoid", "Tanh", "Tanh" },
  advance = lstm_cell,
}

define_layer("LSTM", { input_forget = 0 }, LSTM)

registry.family("ONNX Runtime's quantised operators", "com.microsoft")(
  "DynamicQuantizeLSTM",
  "quantisation",
  {
    inputs = "FIIfifffFIFI",
    attributes = list.changed(registry.onnx.operators.LSTM.attributes, { layout = registry.choice(0) }),
    sums_levels = 2,
    lower = function(b, node, ...)
      local inputs = { ... }
      for place = 2, 3 do
        common.check_rank(inputs[place], place == 2 and "W" or "R", 3, 3)
        inputs[place] = inputs[place]:move_axis(2, 3)
      end
      return lower_layer(LSTM, b, node, inputs, function(place, direction)
        local function own(values, what)
          common.check_rank(values, what, 1, 2)
          local shape = list.slice(inputs[place].shape, 1, #values.shape)
          return common.check_shape(values, what, shape):select(1, direction)
        end
        local scale, zero = own(inputs[2 * place + 5], "scale"), own(inputs[2 * place + 6], "zero point")
        local quantise = registry.onnx.operators.DynamicQuantizeLinear.lower
        local multiply = registry.domains["com.microsoft"].operators.MatMulIntegerToFloat.lower
        return function(x, weights)
          local levels, x_scale, x_zero = quantise(b, node, x)
          ---@cast levels View
          return b:map(multiply(b, node, levels, weights, x_scale, scale, x_zero, zero))
        end
      end)
    end,
  }
)
