-- The module, and each of the steps that plan it for a target.

local E = require("ir.expr")
local Module = require("ir.module")
local S = require("ir.size")
local Sketch = require("support.sketch")
local choose = require("plan.choices")
local kernels = require("plan.kernels")
local list = require("base.list")
local luaunit = require("luaunit")
local memory = require("plan.memory")
local new_program = require("plan.program")
local panels = require("plan.panels")
local weights = require("plan.weights")
local targets = require("targets")

local tests = {}

local CHANNELS_LAST = { 1, 3, 4, 2 }

---@param sketches Sketch[] several are gears, from the smallest
---@return Module
local function module_of(sketches)
  local module = Module.new(sketches[2] and { "batch" })
  for index, s in ipairs(sketches) do
    s.entry.sizes, s.entry.label = { index }, tostring(index)
    module:add(s.entry)
  end
  return module:close()
end

---@param sketches Sketch[]
---@param ... fun(program: Program)
---@return Program
local function planned(sketches, ...)
  local program = new_program(module_of(sketches), sketches[1].entry.settings)
  for _, step in ipairs({ ... }) do
    step(program)
  end
  return program
end

local function dense(rows, given)
  local s = Sketch.new(given)
  s:output("y", s:node("dense", "MatMul"):matmul(s:input("x", { rows, 16 }), s:weights("w", { 16, 48 })))
  return s
end

function tests.test_a_module_keeps_equal_constants_once_and_the_largest_ports()
  local module = module_of({ dense(1), dense(6) })
  local nodes = module:nodes()
  luaunit.assertIs(nodes[1].weights.tensor, nodes[3].weights.tensor)
  luaunit.assertIs(module.main, module.entries[2])
  luaunit.assertEquals(
    { module.inputs[1].view.shape, module.outputs[1].view.shape },
    { { 6, 16 }, { 6, 48 } }
  )
end

function tests.test_choices_follow_the_knobs_of_each_node_and_leave_the_graph_alone()
  local s = Sketch.new({ knob = { "conv_preset@second=rows3+fetch_inputs" } })
  s:conv("second", s:conv("first", s:input("x", { 1, 2, 6, 6 }, nil, CHANNELS_LAST), 4, 1), 4, 3)
  local before, nodes = s:after(), s.entry.nodes
  local tilings = { [targets.get(s.entry.settings.target)] = { [nodes[1]] = "4x3" } }
  local program = new_program(module_of({ s }), s.entry.settings, tilings)
  choose(program)
  luaunit.assertEquals(list.pick(program.schedule.choices, nodes), {
    { tiling = "4x3", preset = {} },
    { preset = { row_slices = 3, fetches_inputs = true, fetches_weights = false } },
  })
  luaunit.assertEquals(s:after(), before)
end

function tests.test_panels_make_the_entries_pack_their_weights_once()
  local function packings(...)
    return #planned({ dense(1), dense(60) }, ...).weights.entries
  end
  luaunit.assertEquals(packings(choose, kernels, memory, weights), 2)
  luaunit.assertEquals(packings(choose, panels, kernels, memory, weights), 1)
end

---Maps of 256 bytes: `before` comes into a loop of three turns, which writes `inside` and then `total`.
local function looping()
  local s = Sketch.new({ max_threads = { "2" } })
  local x = s:input("x", { 64 })
  local before, total = s:node("before"):map(x + 1), s:node("total"):variable(x)
  s.b:loop(3, function()
    local inside = s:node("inside"):map(before * total)
    s:node("next"):assign(total, E.exp(inside))
  end)
  s:output("y", s:node("after"):map(total + 2))
  return s
end

function tests.test_kernels_are_called_in_order_entry_after_entry()
  local program = planned({ dense(1), looping() }, choose, kernels)
  local schedule = program.schedule
  local calls = list.map(schedule.calls, function(node)
    return ("%s x%d"):format(node.origin and node.origin.name or "copy", schedule.repeats[node])
  end)
  luaunit.assertEquals(
    table.concat(calls, ", "),
    "dense x1, copy x1, before x1, total x1, inside x3, next x3, after x1, copy x1"
  )
  luaunit.assertEquals(schedule.kernels[schedule.calls[1]].macs, 16 * 48)
  local second = schedule.sequences[program.module.entries[2]]
  luaunit.assertEquals({ second.first_call, #second.calls }, { 2, 6 })
end

function tests.test_equal_layers_are_planned_once_but_keep_their_own_operands()
  local s = Sketch.new()
  local x = s:node("start"):map(s:input("x", { 6, 16 }) + 1)
  for place, name in ipairs({ "a", "b" }) do
    local own = s.b:constant("float32", { 16, 16 }, list.range(place, place + 255))
    own.tensor.name = "for_" .. name
    x = s:node(name, "MatMul"):matmul(x, own)
  end
  s:output("y", s:node("d"):map(s:node("c"):map(x + 1) + 2))
  local schedule = planned({ s }, choose, kernels).schedule
  local _, a, b, c, d = table.unpack(list.pick(schedule.kernels, schedule.calls))
  local function tensors(kernel)
    local names = list.map(kernel.operands, function(operand)
      return operand.tensor.name
    end)
    table.sort(names)
    return names
  end
  luaunit.assertIs(a.regions, b.regions)
  luaunit.assertEquals({ tensors(a), tensors(b) }, { { "a", "for_a", "start" }, { "a", "b", "for_b" } })
  luaunit.assertNotEquals(c.text, d.text)
end

function tests.test_memory_keeps_what_comes_into_a_loop_through_all_its_turns()
  local plan = planned({ looping() }, choose, kernels, memory).memory
  local places = list.map(plan.buffers, function(buffer)
    return ("%s at %d, calls %d to %d"):format(buffer.tensor.name, buffer.offset, buffer.first, buffer.last)
  end)
  luaunit.assertEquals(places, {
    "before at 0, calls 0 to 3",
    "total at 256, calls 1 to 4",
    "inside at 512, calls 2 to 3",
    "after at 0, calls 4 to 5",
  })
  luaunit.assertEquals({ plan.arena_bytes, plan.live_bytes }, { 768, 768 })
end

function tests.test_entries_take_turns_in_one_arena()
  local plan = planned({ dense(1), dense(2) }, choose, kernels, memory).memory
  luaunit.assertEquals({ plan.entries[1].arena_bytes, plan.entries[2].arena_bytes }, { 192, 384 })
  luaunit.assertEquals(plan.arena_bytes, 384)
end

function tests.test_weights_lie_aligned_in_the_order_of_their_first_use()
  local function plan_of(given)
    local s = Sketch.new(given)
    local x, late, early = s:input("x", { 5 }), s:weights("late", { 5 }), s:weights("early", { 5 })
    s:output("y", s:node("second"):map(s:node("first"):map(x + early) * late + early))
    return planned({ s }, choose, kernels, memory, weights).weights
  end
  local plan = plan_of()
  local places = list.map(plan.entries, function(entry)
    return entry.tensor.name .. " at " .. entry.offset
  end)
  luaunit.assertEquals({ places, plan.bytes, plan.mode }, { { "early at 0", "late at 64" }, 84, "inline" })
  luaunit.assertEquals(plan_of({ weights = { "incbin" } }).mode, "incbin")
end

function tests.test_a_buffer_has_the_room_of_its_bound_and_lasts_until_it_is_measured()
  local s, n = Sketch.new(), S.symbol("n", 0, 16)
  local count = s:node("count"):map(s:input("k", {}, "int64") + 1)
  local x = s:node("both"):map(-s:input("x", { n, n // 2 }))
  s:output("y", x:slice(1, 0, S.least(s.b:measure(count, 0, 9), n)))
  local buffers = planned({ s }, choose, kernels, memory).memory.buffers
  luaunit.assertEquals(list.field(buffers, "last"), { 2, 2 })
  luaunit.assertEquals(list.field(buffers, "bytes"), { 8, 4 * 16 * 8 })
end

return tests
