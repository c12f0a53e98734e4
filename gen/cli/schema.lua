-- The schema of settings and knobs, with the names that the folders after options/ own.

local Schema = require("options.schema")
local blacklist = require("source.precision.blacklist")
local compile = require("build.compile")
local dtypes = require("ir.dtypes")
local list = require("base.list")
local rules = require("source.masks.rules")
local targets = require("targets")

return Schema.new({
  targets = targets.names,
  architectures = targets.architectures,
  native_target = targets.native,
  spell_targets = targets.spelled,
  passes = compile.pass_names,
  rewrites = rules.names,
  dtypes = list.names(dtypes.arithmetic),
  parse_operator = blacklist.parse_name,
})
