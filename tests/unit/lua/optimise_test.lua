-- The passes on the core graph other than fusion, each alone.

local E = require("ir.expr")
local Sketch = require("support.sketch")
local prune = require("optimise.prune")

local tests = {}

function tests.test_prune_removes_a_chain_that_nothing_reads()
  local s = Sketch.new()
  local x = s:input("x", { 2, 3 })
  local unread = s:node("unread"):map(x + 1)
  s:node("nor_this"):map(unread * 2)
  s:output("y", s:node("relu"):map(E.max(x, 0)))
  s:assert_after(
    prune,
    [[
    map  # relu
      output relu<float32[2, 3]>
      expr max(0.0, x<input float32[2, 3]>)
    map
      output y<output float32[2, 3]>
      expr relu<float32[2, 3]>
    ]]
  )
end

return tests
