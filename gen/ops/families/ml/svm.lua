-- Support vector machines.
local E = require("ir.expr")
local S = require("ir.size")
local common = require("ops.common")
local list = require("base.list")
local positions = require("ops.positions")
local power = require("ops.families.elementwise.power")
local registry = require("ops.registry")
local scores = require("ops.scores")

local define = registry.family("Classical models", "ai.onnx.ml")

-- LIBSVM's limits, which decide the last digits of its probabilities.
local LEAST_CHANCE, TOLERANCE, MOST_SWEEPS = 1e-7, 0.005, 100

-- Of gamma times a support vector's squared distance from their centre. It keeps a kernel to five digits.
local WIDEST_SPREAD = 32

local FLOATS = registry.optional("floats")

local SHARED = {
  coefficients = registry.required("floats"),
  kernel_params = FLOATS,
  kernel_type = registry.choice("LINEAR", "POLY", "RBF", "SIGMOID"),
  post_transform = scores.TRANSFORM,
  rho = registry.required("floats"),
  support_vectors = FLOATS,
}

---@param b Builder
---@param x View [rows, features]
---@param values number[]?
---@param count integer
---@param what string
---@return View [features, count]
local function vectors_of(b, x, values, count, what)
  local features, given = S.fixed(x.shape[2], "the number of features"), #(values or {})
  common.check(
    given == count * features,
    "its %s has %d values, not %d times %d features",
    what,
    given,
    count,
    features
  )
  return b:copy(b:constant("float32", { count, features }, values or {}):move_axis(1, 2))
end

---A matrix product is faster than the differences, but its errors grow with the distance from the centre.
---@param b Builder
---@param x View [rows, features]
---@param vectors View [features, count]
---@param gamma number which magnifies those errors
---@return Operand [rows, count]
local function squared_distances(b, x, vectors, gamma)
  local centre = b:map(common.mean(b, vectors, { 2 }))
  local centred = b:map(vectors - centre)
  local lengths = b:reduce("add", centred * centred, { 1 })
  if not b:always(E.le(lengths * math.abs(gamma), WIDEST_SPREAD)) then
    local apart = x:insert_axis(3) - vectors
    return b:reduce("add", apart * apart, { 2 }):select(2, 0)
  end
  x = b:map(x - centre:select(2, 0))
  local own = b:reduce("add", x * x, { 2 })
  return E.where(E.eq(own, math.huge), own, b:matmul(x, b:map(centred * -2)) + lengths + own)
end

---@param b Builder
---@param node Call
---@param x View [rows, features]
---@param count integer of the support vectors
---@return View [rows, count]
local function similarities(b, node, x, count)
  local vectors, given =
    vectors_of(b, x, node.support_vectors, count, "support_vectors"), node.kernel_params or {}
  common.check(#given == 0 or #given == 3, "it has %d kernel_params, not 3", #given)
  local gamma, shift, degree = given[1] or 0, given[2] or 0, given[3] or 0
  if node.kernel_type == "RBF" then
    return b:map(E.exp(squared_distances(b, x, vectors, gamma) * -gamma))
  end
  local products = b:matmul(x, vectors)
  if node.kernel_type == "POLY" then
    return b:map(power.raise(b:map(products * gamma + shift), b:constant("float32", {}, { degree })))
  end
  return node.kernel_type == "SIGMOID" and b:map(E.tanh(products * gamma + shift)) or products
end

define("SVMRegressor", "classical", {
  inputs = "N",
  attributes = list.changed(
    SHARED,
    { n_supports = 0, one_class = 0, post_transform = registry.choice("NONE") }
  ),
  lower = function(b, node, x)
    x = b:cast(scores.rows(x), "float32")
    common.check(node.rho[1], "it has no rho")
    x = node.n_supports > 0 and similarities(b, node, x, node.n_supports) or x
    local score = b:matmul(x, vectors_of(b, x, node.coefficients, 1, "coefficients")) + node.rho[1]
    return node.one_class ~= 0 and E.where(E.lt(0, score), 1.0, -1.0) or score
  end,
})

---The second method of Wu, Lin and Weng (2004): sweeps of coordinate descent on p'Qp, with p adding up to 1.
---Rows are the last axis, and each keeps its p from the sweep that finds it close enough.
---@param b Builder
---@param wins View [classes, classes, rows]: the chance that one beats the other, and 0 against itself
---@return View [classes, rows]
local function coupled(b, wins)
  local count, rows, losses = wins.shape[1], wins.shape[3], wins:move_axis(1, 2)
  local own = b:reduce("add", losses * losses, { 2 })
  local is_own =
    b:map(E.cast(E.eq(E.coordinate({ count, count }, 1), E.coordinate({ count, count }, 2)), "float32"))
  local q = b:map(is_own:insert_axis(3) * own - losses * wins, { like = wins })
  local p = b:variable(b:fill("float32", { count, rows }, 1 / count))
  local goes_on = b:variable(b:fill("bool", {}, 1))
  b:loop(MOST_SWEEPS, function()
    local slopes = b:reduce("add", q * p, { 2 }):select(2, 0)
    local gaps = b:map(b:reduce("add", p * slopes, { 1 }) - slopes)
    local is_open = b:map(E.cast(E.le(TOLERANCE / count, b:reduce("max", E.abs(gaps), { 1 })), "float32"))
    b:assign(goes_on, E.lt(0, b:reduce("max", is_open, { 1, 2 }):permute({})))
    local function sweep()
      local current = b:variable(slopes)
      b:loop(count, function(at)
        local level = b:reduce("add", p * current, { 1 })
        local step = b:map(E.where(E.lt(0, is_open), (level - at(current, 1)) / at(own, 1), 0))
        b:assign(p, (p + step * at(is_own, 1):insert_axis(2)) / (step + 1))
        b:assign(current, (current + step * at(q, 1)) / (step + 1))
      end)
    end
    b:branch(goes_on, b:block(sweep), {})
    return goes_on
  end)
  return p
end

---Each pair of classes has a machine, which weighs the support vectors of both.
---@param b Builder
---@param node Call
---@param x View
---@param classes integer
---@return View [rows, pairs], positive for the first of a pair
---@return integer[][] pairs
local function decisions(b, node, x, classes)
  local counts, starts, contests, total = node.vectors_per_class, {}, {}, 0
  common.check(
    #counts == classes and classes > 1,
    "it has %d vectors_per_class for %d classes",
    #counts,
    classes
  )
  for class, count in ipairs(counts) do
    common.check(count >= 0 and count <= #node.coefficients, "class %d has %d vectors", class - 1, count)
    starts[class], total = total, total + count
  end
  local needed = classes * (classes - 1) // 2
  common.check(#node.rho == needed, "its rho has %d values for %d pairs of classes", #node.rho, needed)
  local wrong = "it has %d coefficients for %d vectors of %d classes"
  common.check(#node.coefficients == (classes - 1) * total, wrong, #node.coefficients, total, classes)
  local near, weights =
    similarities(b, node, x, total), b:constant("float32", { classes - 1, total }, node.coefficients)
  local against = b:concat(
    list.map(counts, function(count, class)
      return b:matmul(
        near:slice(2, starts[class], count),
        weights:slice(2, starts[class], count):move_axis(1, 2)
      )
    end),
    2
  )
  local sides = { {}, {} }
  for first = 0, classes - 2 do
    for second = first + 1, classes - 1 do
      contests[#contests + 1] = { first, second }
      sides[1][#contests], sides[2][#contests] =
        first * (classes - 1) + second - 1, second * (classes - 1) + first
    end
  end
  local function side(which)
    return positions.take(b, against, 2, b:constant("int64", { needed }, sides[which]))
  end
  return b:map(side(1) + side(2) + b:constant("float32", { needed }, node.rho)), contests
end

---@param b Builder
---@param chances View [rows, pairs] that the first of a pair wins
---@param contests integer[][]
---@param count integer of the classes
---@return View [classes, classes, rows], as `coupled` takes it
local function tournament(b, chances, contests, count)
  local size = count * count
  local places, signs, bases = list.repeated(0, size), list.repeated(0, size), list.repeated(0, size)
  for place, pair in ipairs(contests) do
    local above, below = pair[1] * count + pair[2] + 1, pair[2] * count + pair[1] + 1
    places[above], places[below], signs[above], signs[below], bases[below] = place - 1, place - 1, 1, -1, 1
  end
  local spread =
    positions.take(b, b:copy(chances:move_axis(1, 2)), 1, b:constant("int64", { count, count }, places))
  local shape = { count, count, 1 }
  return b:map(spread * b:constant("float32", shape, signs) + b:constant("float32", shape, bases))
end

define("SVMClassifier", "classical", {
  inputs = "N",
  attributes = list.changed(SHARED, {
    classlabels_ints = registry.optional("ints"),
    classlabels_strings = registry.optional("strings"),
    prob_a = FLOATS,
    prob_b = FLOATS,
    vectors_per_class = registry.optional("ints"),
  }),
  lower = function(b, node, x)
    x = b:cast(scores.rows(x), "float32")
    local classes, transform = scores.classes(node, "classlabels_ints"), node.post_transform
    local slopes, shifts = node.prob_a or {}, node.prob_b or {}
    if not (node.vectors_per_class or {})[1] then
      common.check(node.rho[1], "it has no rho")
      local raw =
        b:map(b:matmul(x, vectors_of(b, x, node.coefficients, #classes, "coefficients")) + node.rho[1])
      local best = scores.best(b, raw) ---@type Operand
      if #classes == 2 and not slopes[1] then -- ONNX Runtime takes either score for the second class's
        local largest = E.max(raw:select(2, 0), raw:select(2, 1))
        local is_mixed = list.find(node.coefficients, function(weight)
          return weight < 0
        end)
        best = E.where(is_mixed and E.lt(0, largest) or E.le(0.5, largest), 1, best)
      end
      return scores.label(b, classes, best), scores.transform(b, raw, transform)
    end
    local raw, contests = decisions(b, node, x, #classes)
    local ballots = tournament(b, b:map(E.cast(E.lt(0, raw), "float32")), contests, #classes)
    local votes = b:reduce("add", ballots, { 2 }):select(2, 0):move_axis(1, 2)
    local label = scores.label(b, classes, scores.best(b, votes))
    if slopes[1] or shifts[1] then
      local wrong = "it has %d prob_a and %d prob_b for %d pairs of classes"
      common.check(#slopes == #contests and #shifts == #contests, wrong, #slopes, #shifts, #contests)
      local odds = raw * b:constant("float32", { #slopes }, slopes)
        + b:constant("float32", { #shifts }, shifts)
      local chances = b:map(E.clamp(E.sigmoid(-odds), LEAST_CHANCE, 1 - LEAST_CHANCE))
      raw = coupled(b, tournament(b, chances, contests, #classes)):move_axis(1, 2)
    elseif #classes == 2 then
      return label, scores.both(b, raw, transform == "NONE" and E.neg(raw) or E.sub(1, raw), transform)
    end
    return label, scores.transform(b, raw, transform)
  end,
})
