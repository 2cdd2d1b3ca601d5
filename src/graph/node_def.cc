#include "graph/node_def.h"

#include "graph/wire.h"
#include "ir/error.h"

namespace sterling::graph {
namespace {

// Fields of AttrValue, and of its ListValue.
enum Field : uint32_t { kList = 1, kString, kInteger, kFloat, kBool, kType, kShape };

ops::Attribute decode_shape(std::string_view shape) {
  if (integer_field(shape, /*unknown_rank*/ 3) != 0) return {};
  Ints sizes;
  for (std::string_view dim : repeated_field(shape, 2)) sizes.push_back(integer_field(dim, 1));
  return sizes;
}

ops::Attribute decode(std::string_view kind, std::string_view value) {
  if (kind == "int") return integer_field(value, kInteger);
  if (kind == "bool") return integer_field(value, kBool) != 0;
  if (kind == "string") return std::string(bytes_field(value, kString));
  if (kind == "shape") return decode_shape(bytes_field(value, kShape));
  if (kind == "float") {
    auto reader = reader_of(value);
    return reader.next(kFloat) ? double{reader.get_float()} : 0.0;
  }
  if (kind == "type") {
    if (auto dtype = dtype_of(static_cast<DataType>(integer_field(value, kType)))) return *dtype;
  }
  if (kind == "list(int)") {
    const std::vector<int64_t> values = integers_field(bytes_field(value, kList), kInteger);
    return Ints(values.begin(), values.end());
  }
  if (kind == "list(float)") {
    std::vector<double> values;
    for (auto reader = reader_of(bytes_field(value, kList)); reader.next(kFloat);) {
      for (float each : reader.get_packed_float()) values.push_back(each);
    }
    return values;
  }
  return {};
}

}  // namespace

ops::Attributes NodeDef::decoded_attributes() const {
  ops::Attributes decoded;
  for (const OpDef::Attribute& attribute : op->attributes) {
    decoded.emplace(attribute.name, decode(attribute.kind, attributes.at(attribute.name)));
  }
  return decoded;
}

bool NodeDef::flag(std::string_view attribute) const {
  const auto found = attributes.find(attribute);
  return found != attributes.end() && integer_field(found->second, kBool) != 0;
}

std::vector<const OpDef::Argument*> NodeDef::input_arguments() const {
  std::vector<const OpDef::Argument*> arguments;
  for (const OpDef::Argument& argument : op->inputs) {
    size_t count = 1;
    if (!argument.number_attr.empty()) {
      count = integer_field(attributes.at(argument.number_attr), kInteger);
    } else if (!argument.type_list_attr.empty()) {
      const auto types = bytes_field(attributes.at(argument.type_list_attr), kList);
      count = integers_field(types, kType).size();
    }
    arguments.insert(arguments.end(), count, &argument);
  }
  return arguments;
}

std::string NodeDef::signature() const {
  std::string signature = op->name;
  for (const auto& [name, value] : attributes) {
    signature += ' ' + std::to_string(value.size()) + ':' + value;
  }
  return signature;
}

NodeDef parse_node(std::string_view bytes, const OpDefs& ops) {
  const std::string_view op_name = bytes_field(bytes, /*op*/ 2);
  const auto op = ops.find(op_name);
  ensure(op != ops.end(), "TensorFlow has no definition of {}", op_name);
  NodeDef node{.op = &op->second};
  for (const OpDef::Attribute& attribute : node.op->attributes) {
    node.attributes.emplace(attribute.name, attribute.default_value);
  }
  for (std::string_view entry : repeated_field(bytes, /*attr*/ 5)) {
    const auto declared = node.attributes.find(bytes_field(entry, /*key*/ 1));
    if (declared != node.attributes.end()) declared->second = bytes_field(entry, /*value*/ 2);
  }
  return node;
}

}  // namespace sterling::graph
