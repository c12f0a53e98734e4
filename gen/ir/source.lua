---@meta
-- The source graph: the user's model in the user's names, as every importer delivers it.

---@class SourceTensor
---@field dtype string a key of ir.dtypes, or ONNX's lower-case name for a type that ingot lacks
---@field shape integer[]
---@field data Buffer? dense, row-major, little-endian; absent for a type that ingot lacks
---@field sparse_bytes integer? of its values in the file, if it was sparse there

---@class SourceAttribute
---@field type "int"|"float"|"string"|"tensor"|"graph"|"ints"|"floats"|"strings"|"other"
---@field value any an integer, a float, a string, a SourceTensor, a SourceGraph or a list

---@class SourceNode
---@field name string unique in the whole model and never empty
---@field op string
---@field domain string "" for ONNX's default domain
---@field opset integer the version of that domain which gives the node its meaning
---@field inputs string[] "" stands for an omitted input
---@field outputs string[] "" stands for an unused output
---@field attributes table<string, SourceAttribute>
---@field line integer? in a description
---@field position integer? in the order of lowering
---@field constants ModelValue[]? those of its inputs, once it is lowered

---@class SourceValue
---@field name string
---@field dtype string? as in SourceTensor, or "sequence", "map", "optional"; absent when undeclared
---@field shape (integer|string)[]? only integers on the main graph's inputs; "" is an unnamed unknown

---@class SourceGear
---@field sizes integer[]
---@field label string the sizes as people type them
---@field shapes table<string, integer[]> by input

---@class SourceGraph
---@field gear_parameters string[]? what the C API calls the sizes of a gear
---@field gears SourceGear[]? the inputs then have the shapes of the last of the largest
---@field nodes SourceNode[] producers before consumers
---@field inputs SourceValue[] without those that have a constant
---@field outputs SourceValue[]
---@field constants table<string, SourceTensor>
