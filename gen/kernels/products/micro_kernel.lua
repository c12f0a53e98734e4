-- Plans the micro-kernel that products and Winograd convolutions share: a tile of accumulators, and the
-- function that adds products to it. A driver knows no more of either than a MicroKernel says.
local Strips = require("kernels.products.strips")
local block_steps = require("kernels.products.block_steps")
local code = require("kernels.text.code")
local dots = require("kernels.products.dots")
local dtypes = require("ir.dtypes")
local index = require("kernels.text.index")
local list = require("base.list")
local spell = require("kernels.text.spell")

---@alias Accumulator { name: string, saved: Index }

---@class MicroKernel
---@field tile string the type of its accumulators, which starts the names of _zero, _save and _resume
---@field multiply string
---@field short { multiply: string, rows: integer }? the same for the first rows alone
---@field rows integer
---@field strips Strips if a panel spans several, each function that reads it takes `strip_size` last
---@field size integer outputs in the tile
---@field input_type string
---@field weights_type string
---@field sum_type string
---@field vector string the type of one accumulator
---@field accumulators Accumulator[] row after row

---@class MicroKernelUse
---@field weights string the dtype that it loads, and widens if that is narrow
---@field fetching ("prefetching"|"streaming")? fetches later weights in one burst, or along the depth
---@field save boolean whether it calls _save
---@field resume boolean
---@field dot Dot? of an integer product
---@field offsets boolean? whether it calls _find_offsets and _add_offsets
---@field is_bare boolean? it needs only the tile, and multiplies in its own way
---@field is_unused boolean? it needs only the description, and no C
---@field strips Strips? of the weights, unless those are in scratch
---@field short_rows integer? of a second function, which leaves the other rows as they are

local micro_kernel = {}

-- Of a single row's depth, whose weights are widened in one run.
local WIDENED_STEPS = 16
local ADD_PRODUCT = { vf = "vf_fma($1, $2, sums->$3)", vi = "vi_dot_words(sums->$3, $1, $2)" }

---@param problem Contraction
---@param target Target
---@return MicroKernelKind the one for the types that the operands compute in
function micro_kernel.kind(problem, target)
  -- An image's bytes become floats as they are staged.
  local input = problem.input.dtype == "uint8" and not problem.zero and "float32"
    or dtypes[problem.input.dtype].compute
  local kind = assert(list.find(target.micro_kernels, function(each)
    return each.input == input and each.weights == dtypes[problem.weights.dtype].compute
  end))
  return problem.coding and block_steps.kind(kind, problem.coding, target) or kind
end

---@param kind MicroKernelKind
---@param tile RegisterTile
---@param use MicroKernelUse
---@param target Target
---@return MicroKernel
local function plan_of(kind, tile, use, target)
  local width, lanes = tile.vectors * target.lanes, target.lanes
  local name = ("%s_%dx%d"):format(kind.accumulator == "int32" and "int_tile" or "tile", tile.rows, width)
  local strips = use.strips or Strips.new(width, width)
  local strip_parameter = strips.spanned > 1 and ", ptrdiff_t strip_size" or ""
  local plan = {
    tile = name,
    multiply = name
      .. "_multiply"
      .. (use.weights == kind.weights and "" or "_" .. use.weights)
      .. (use.fetching and "_" .. use.fetching or "")
      .. strips.suffix,
    strips = strips,
    strip_parameter = code.format(strip_parameter),
    more_parameters = code.format(
      (use.fetching and ", const char *ahead, ptrdiff_t ahead_step" or "") .. strip_parameter
    ),
    more_arguments = code.format(
      (use.fetching and ", ahead, ahead_step" or "") .. (strips.spanned > 1 and ", strip_size" or "")
    ),
    rows = tile.rows,
    vectors = tile.vectors,
    width = width,
    size = tile.rows * width,
    input_type = dtypes[kind.input].c,
    weights_type = dtypes[use.weights].c,
    sum_type = dtypes[kind.accumulator].c,
    vector = (spell.vector_names(kind.accumulator)),
    fetching = use.fetching or false,
    holds_weights = tile.vectors <= tile.rows,
    zeros = list.repeated("zero", tile.rows * tile.vectors),
    accumulators = {},
    names_by_row = {},
    loads = {},
    sums = {},
  }
  for v = 0, tile.vectors - 1 do
    plan.loads[v] =
      spell.vector_load(index.at("weights", strips:place(v * lanes)), use.weights, 1, nil, target)
  end
  for r = 0, tile.rows - 1 do
    local row = list.map(list.range(0, tile.vectors - 1), function(v)
      return { name = ("r%dv%d"):format(r, v), saved = index.at("saved", r * width + v * lanes) }
    end)
    plan.names_by_row[r + 1], plan.sums[r] = list.names(row), {}
    for v = 0, tile.vectors - 1 do
      plan.sums[r][v] = code.fill(ADD_PRODUCT[plan.vector], { "input" .. r, "weights" .. v, row[v + 1].name })
    end
    list.extend(plan.accumulators, row)
  end
  return plan
end

---@param kernel Kernel
---@param plan table of floats' micro-kernel
---@param dot Dot
---@param suffix string of its name
---@return table the same for bytes, with its function defined
local function define_quads(kernel, plan, dot, suffix)
  local lanes = kernel.target.lanes
  local function loads(pointer, quad)
    local each = {}
    for v = 0, plan.vectors - 1 do
      local place = plan.strips:place(v * lanes, nil, dots.QUAD) + quad * dots.QUAD * plan.strips.width
      each[v] = code.format("vi_load_bytes(%s)", index.at(pointer, place))
    end
    return each
  end
  plan = list.changed(plan, {
    dot = dot,
    turn = dot.turn or dot.step,
    multiply = ("%s_%s%s"):format(plan.tile, dot.name, suffix),
    loads = loads("weights", 0),
    next_loads = loads("weights", 1),
    -- In this order gcc addresses the odd half by a positive offset, which reaches further on a Cortex-M.
    halves = { { name = "odd", place = code.format("odd + k") }, { name = "even", place = "k" } },
    extra_loads = {},
    offsets = {},
  })
  for r = 0, plan.rows - 1 do
    plan.extra_loads[r] = loads("weights" .. r, 0)
  end
  for v = 0, plan.vectors - 1 do
    plan.offsets[v] = index.at("offsets", v * lanes)
  end
  kernel:define(plan.multiply, "products/micro_kernel/quads", plan)
  if dot.pair_products then
    plan.of_pairs, plan.of_words =
      plan.multiply, define_quads(kernel, plan, dots.named("words"), suffix).multiply
    kernel:define(plan.of_words .. "_apart", "products/micro_kernel/apart", plan)
    plan.multiply = ("%s_guarded_%s%s"):format(plan.tile, dot.name, suffix)
    kernel:define(plan.multiply, "products/micro_kernel/guarded", plan)
  end
  return plan
end

---@type table<string, MicroKernel>
local planned = {}

---Gives the kernel the functions that it will call.
---@param kernel Kernel
---@param kind MicroKernelKind
---@param tile RegisterTile
---@param use MicroKernelUse
---@return MicroKernel
function micro_kernel.define(kernel, kind, tile, use)
  local suffix = (use.fetching and "_" .. use.fetching or "") .. (use.strips and use.strips.suffix or "")
  local key =
    table.concat({ kernel.target.name, kind.input, use.weights, tile.rows, tile.vectors, suffix }, " ")
  local plan = planned[key] or plan_of(kind, tile, use, kernel.target)
  planned[key] = plan
  if use.is_unused then
    return plan
  end
  kernel:define(plan.tile, "products/micro_kernel/tile", plan)
  for _, step in ipairs({ "zero", "save", "resume" }) do
    if step == "zero" or use[step] then
      kernel:define(plan.tile .. "_" .. step, "products/micro_kernel/" .. step, plan)
    end
  end
  if use.dot then
    local whole, rows = define_quads(kernel, plan, use.dot, suffix), use.short_rows
    if use.offsets then
      whole.find_offsets = plan.tile .. "_find_offsets" .. plan.strips.suffix
      kernel:define(whole.find_offsets, "products/micro_kernel/find_offsets", whole)
      kernel:define(plan.tile .. "_add_offsets", "products/micro_kernel/add_offsets", whole)
    end
    whole.short = rows
      and define_quads(
        kernel,
        list.changed(plan, { rows = rows }),
        use.dot,
        ("%s_%d_rows"):format(suffix, rows)
      )
    return whole
  elseif use.is_bare then
    return plan
  end
  kernel:define(plan.multiply, "products/micro_kernel/multiply", plan)
  if use.short_rows then
    local short = { multiply = ("%s_%d_rows"):format(plan.multiply, use.short_rows), rows = use.short_rows }
    kernel:define(short.multiply, "products/micro_kernel/multiply", list.changed(plan, short))
    return list.changed(plan, { short = short })
  end
  return plan
end

---Gives the kernel a function that takes one row of inputs, and several panels.
---@param kernel Kernel
---@param micro MicroKernel
---@param dtype string of the weights
---@param count integer of panels
---@param fetched integer? bytes for each step along the depth, from `distance` beyond each panel on
---@return string its name
function micro_kernel.define_across(kernel, micro, dtype, count, fetched)
  local width, lanes, strips = micro.size // micro.rows, kernel.target.lanes, micro.strips
  local are_bytes = dtype == "int8"
  local turn = are_bytes and dots.QUAD or 1
  local steps = dtypes[dtype].is_dear_to_load and strips.are_panels and WIDENED_STEPS
  local sums = list.map(list.range(0, count * width // lanes - 1), function(place)
    local panel, column = place * lanes // width, place * lanes % width
    local offset = index.variable("k") * strips.width + strips:place(column, nil, turn)
    local from = steps and code.format("widened[%d][k %% %d] + %d", panel, steps, column)
      or code.format("panels[%d] + %s", panel, offset)
    return {
      name = ("p%dv%d"):format(panel, column // lanes),
      result = index.at("results", place * lanes),
      weights = are_bytes and code.format("vi_load_bytes(%s)", from)
        or spell.vector_load(from, steps and "float32" or dtype, 1, nil, kernel.target),
    }
  end)
  local name = ("row_by_%dx%d_%s_panels%s%s"):format(
    count,
    width,
    dtype,
    fetched and "_streaming" or "",
    strips.suffix
  )
  local own = {
    across = name,
    count = count,
    sums = sums,
    are_bytes = are_bytes,
    widened = steps and { dtype = dtype, steps = steps } or false,
    advance = code.format(are_bytes and "k += %d" or "k++", turn),
    fetched = fetched or false,
    fetched_in_turn = fetched and fetched * turn or false,
    inlining = code.format(fetched and "NEVER_INLINE" or "ALWAYS_INLINE"),
    fetch_parameter = code.format(fetched and ", ptrdiff_t distance" or ""),
  }
  return kernel:define(name, "products/micro_kernel/across", list.changed(micro, own))
end

return micro_kernel
