---@meta
-- What the precision plan says, and the settings that it is made from.

---@class NodePlan
---@field dtype string the node's type, for reports
---@field reason string
---@field float_reason string? why it sums dequantised values in floats, and not their levels
---@field inputs table<integer, string> the type that each float input is read in; by default, the model's
---@field outputs table<integer, string> the type that each float output is stored in; by default, the model's
---@field is_pinned boolean? a rule for this node or its operator set the types, so no rewrite may cross it
---@field is_kept boolean? --keep_dtype or --keep_groups names it
---@field facts NodeFacts
---@field abilities OperatorAbilities? with the list that the node is on
---@field ruled { place: string?, inputs: table<integer, string>, outputs: table<integer, string> }? its slots
---@field step Int8Step? int8 is in no other field but `dtype`, since stand-ins do that rounding
---@field scalar_reason string? why the node must run in the scalar tier
---@field halves HalvesPlan? of a layer that splits either operand
---@field weight_type string? that its weights are quantised to, in blocks
---@field planned_dtype string? what `dtype` was before activation_halves widened it

---The operator names in users' files keep their spelling; source/precision/names.lua decides what they match.
---@class OperatorName
---@field text string
---@field place string such as "ops_info.json:12"

---@class MixlistEdit: OperatorName
---@field list "black"|"white"|"gray"
---@field action "add"|"remove"

---A line of --node_dtypes or --keep_dtype.
---@class NodeRule: OperatorName
---@field is_type boolean `text` names an operator and not a node
---@field inputs (string|false)[]? dtypes, with false for an empty slot
---@field outputs (string|false)[]?

---An operator's entry in --operator_dtypes. Position i of each list of dtypes is one of its forms.
---@class OpInfo: OperatorName
---@field list ("black"|"white"|"gray")? absent when the entry says nothing about the lists
---@field inputs string[]? the dtypes of input0 in the vector tier
---@field outputs string[]? those of output0, in step with them
---@field scalar string[]? the dtypes of the scalar tier

---@class PrecisionSettings
---@field mode string a value of --precision
---@field weight_type string?
---@field list_edits MixlistEdit[]
---@field node_dtypes NodeRule[]
---@field kept NodeRule[]
---@field kept_groups { name: string, globs: string[] }[]
---@field operator_dtypes OpInfo[]
---@field calibration Calibration?
---@field emulates_int8 boolean? an observer does its rounding, so the graph gets no stand-ins
---@field float16_inputs string[] names of graph inputs
---@field output_types { node: string?, index: integer?, dtype: string }[] no node: every float output
---@field clips_weights boolean
---@field files table<string, {file: string, sha256: string}> by their keys in the manifest
---@field source SettingSource the strongest that had a say
