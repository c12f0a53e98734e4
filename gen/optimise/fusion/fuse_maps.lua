-- Joins chains of elementwise nodes into single maps: first inside each operator and pattern, so that no
-- limit cuts one, and then between them.
local inline = require("optimise.fusion.inline")
local rewrite = require("optimise.rewrite")

---@param program Program
return function(program)
  for _, only_inner in ipairs({ true, false }) do
    rewrite.apply(program, {
      name = "fuse_elementwise",
      exact = true,
      kinds = { "map" },
      shares = true,
      rewrite = inline.producers(program, only_inner),
    })
  end
end
