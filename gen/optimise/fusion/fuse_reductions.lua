-- Computes a map inside the loop that reduces it. This follows epilogue fusion, which has the first claim.
local inline = require("optimise.fusion.inline")
local rewrite = require("optimise.rewrite")

---@param program Program
return function(program)
  rewrite.apply(program, {
    name = "fuse_reduction",
    exact = true,
    kinds = { "reduce", "scan", "scatter" },
    shares = true,
    rewrite = inline.producers(program, false),
  })
end
