-- The source graph: the user's model in the user's names, as every importer delivers it, and its typed form.
local list = require("base.list")

---@class SourceTensor
---@field dtype string a key of ir.dtypes, or ONNX's lower-case name for a type that ingot lacks
---@field shape integer[]
---@field data Buffer? dense, row-major, little-endian; absent for a type that ingot lacks
---@field texts string[]? the elements of a tensor of strings
---@field sparse_bytes integer? of its values in the file, if it was sparse there

---@class SourceAttribute
---@field type "int"|"float"|"string"|"tensor"|"graph"|"ints"|"floats"|"strings"|"nodes"|"other"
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
---@field position integer? in the model's order, once it is annotated
---@field constants ModelValue[]? those of its inputs, once it is lowered
---@field has_exact_sums boolean? no rewrite may change the order or the form of its sums
---@field sums_keys boolean? it is attention, or its Softmax or its second product
---@field reads_unrounded boolean? its first input arises within a fused node, and stays float32
---@field user SourceNode? Only a stand-in, which a rewrite made, has this and the fields below. It has that
---  node's name, so that errors, knobs and precision rules still speak of the model.
---@field rule string? that the manifest lists its kernels under
---@field rounds boolean? that rule changes the last bits
---@field absorbed SourceNode[]? the user's other nodes whose work it takes over
---@field level_type string? it does that node's work in integers, which have this type in the model
---@field is_spare boolean? it goes if nothing reads its results
---@field is_carrier boolean? it moves its first input's elements, in whichever type they are stored
---@field read_types table<integer, string>? after the precision pass: the inputs that it retypes

---An output's elements are places in `texts`, unless it has `columns`, which name its last axis.
---@alias Labels { texts: string[], columns: (string[]|integer[])? } all of a model's outputs share `texts`

---A level stands for `scale * (level - zero)`.
---@class Quantisation
---@field scale number
---@field zero integer

---@class SourceValue
---@field quantisation Quantisation? that a TFLite file gives it
---@field labels Labels?
---@field name string
---@field dtype string? as in SourceTensor, or "sequence", "map", "optional"; absent when undeclared
---@field shape (Size|string)[]? only sizes on the main graph's inputs; "" is an unnamed unknown
---@field ranges table<integer, string>? that a description gives unnamed axes, unless a flag says otherwise
---@field row_stride Size? of an input that is a frame, whose rows may have gaps between them
---@field state integer? the number of the pair that this input or output of the main graph belongs to
---@field last_row integer|true? an output of --last_row, with its axis if the flag names that

---@class SourceGear
---@field sizes integer[]
---@field label string the sizes as people type them
---@field shapes table<string, Size[]> by input

---@class SourceGraph
---@field nodes SourceNode[] producers before consumers
---@field inputs SourceValue[] without those that have a constant
---@field outputs SourceValue[]
---@field constants table<string, SourceTensor>
---@field keeps_shapes boolean? of a loop's body, whose file gives each carried value one shape
---@field gears SourceGear[]? of a main graph with several sets of shapes
---@field entries { name: string, graph: SourceGraph, settings: Settings }[]? then it has nothing itself
---@field gear_parameters string[]? what the C API calls their sizes
---@field spanning_gear SourceGear? whose shapes have ranges that take in every gear
---@field sizing Sizing? of a main graph
---@field dropped string[]? the nodes that --cut_at took away

---A tensor in the model's own types. In an unrolled loop the first turn counts, except that a value is a
---constant only if it always is.
---@class ValueFacts
---@field name string
---@field dtype string
---@field shape Size[]
---@field is_constant boolean or it would be, if every size were fixed
---@field follows_sizes boolean? that is the case
---@field value number? of a constant with one element
---@field producer NodeFacts? absent for initializers, and for the inputs of the graph and of subgraphs
---@field place integer? among the producer's outputs
---@field is_graph_input boolean? of the main graph
---@field consumers NodeFacts[]

---@class NodeFacts
---@field node SourceNode
---@field inputs table<integer, ValueFacts> with gaps for omitted ones
---@field outputs table<integer, ValueFacts> with gaps for unused ones

---What the source passes take and give. A node stays in it although its results are known constants.
---@class TypedGraph
---@field source SourceGraph
---@field written SourceGraph before any rewrite
---@field settings Settings
---@field problems Finding[] that would stop its lowering
---@field facts NodeFacts[] producers before consumers
---@field turns GraphTurn[] the main graph's tensors, and then those of each time that a subgraph is lowered
---@field stored table<string, View> the main graph's initializers, as far as they have been read
---@field folds table<SourceNode, Fold> of the main graph
---@field removed table<SourceNode, string> the user's nodes that a rewrite has made needless, and their types
---@field int8 Int8Plan? of a build with a calibration
---@field float_groups table<SourceNode, string>? why a node sums dequantised values in floats
---@field entry Entry? the lowering that annotated it, for as long as another would be the same
---@field plans table<SourceNode, NodePlan>? It gets this and the fields below from the precision pass.
---@field users SourceNode[]? the model's own nodes
---@field input_types table<integer, string>? where they are not the model's
---@field output_types table<integer, string>?

local source = {}

---@param node SourceNode
---@return string[] the names of the attributes that hold graphs, sorted
function source.graph_attributes(node)
  local names = {}
  for name, attribute in pairs(node.attributes) do
    names[#names + 1] = attribute.type == "graph" and name or nil
  end
  table.sort(names)
  return names
end

---@param node SourceNode
---@return SourceGraph[] in the order of their attributes' names
function source.subgraphs(node)
  return list.field(list.pick(node.attributes, source.graph_attributes(node)), "value")
end

---@param nodes SourceNode[]
---@param flat SourceNode[]? to extend
---@param graphs SourceGraph[]? likewise
---@return SourceNode[] flat each before the nodes inside it, and an If's then_branch before its else_branch
---@return SourceGraph[] graphs inside them
function source.flatten(nodes, flat, graphs)
  flat, graphs = flat or {}, graphs or {}
  for _, node in ipairs(nodes) do
    flat[#flat + 1] = node
    local names = source.graph_attributes(node)
    for index = #names, 1, -1 do
      graphs[#graphs + 1] = node.attributes[names[index]].value
      source.flatten(graphs[#graphs].nodes, flat, graphs)
    end
  end
  return flat, graphs
end

---@param nodes SourceNode[]
---@param graphs SourceGraph[]
---@return table<string, any> as a set
function source.tensor_names(nodes, graphs)
  local names = {}
  for _, each in ipairs(graphs) do
    list.extend(list.extend(names, list.names(each.inputs)), list.sorted_keys(each.constants))
  end
  for _, node in ipairs(nodes) do
    list.extend(names, node.outputs)
  end
  return list.inverse(names)
end

---@param nodes SourceNode[]
---@return SourceNode[] once each
function source.in_model_order(nodes)
  local ordered = list.unique(nodes)
  list.sort_by(ordered, "position")
  return ordered
end

---@param a SourceNode
---@param b SourceNode
---@return boolean whether they are sure to give the same results for the same inputs
function source.is_same_operation(a, b)
  local names = list.sorted_keys(a.attributes)
  return a.op == b.op
    and a.domain == b.domain
    and #a.inputs == #b.inputs
    and list.equal(names, list.sorted_keys(b.attributes))
    and list.all(names, function(name)
      local left, right = a.attributes[name], b.attributes[name]
      local are_lists = left.type == right.type and (left.type == "ints" or left.type == "nodes")
      return left.value == right.value or are_lists and list.equal(left.value, right.value)
    end)
end

---@param node SourceNode
---@return SourceNode the node of the model that it is, or stands in for
function source.user_of(node)
  return node.user or node
end

---@param graph SourceGraph
---@return SourceNode[] those of its subgraphs and of its entries too
function source.all_nodes(graph)
  return list.flat_map(graph.entries or { { graph = graph } }, function(entry)
    return (source.flatten(entry.graph.nodes))
  end)
end

return source
