#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "graph/definitions.h"
#include "ops/context.h"

namespace sterling::graph {

// What a node computes, apart from where it stands in a graph.
struct NodeDef {
  const OpDef* op = nullptr;
  // A serialized AttrValue for each attribute of the op, defaults included.
  std::map<std::string, std::string, std::less<>> attributes;

  ops::Attributes decoded_attributes() const;
  bool flag(std::string_view attribute) const;  // false if the op has no such attribute
  // The op's argument for each input of the node; a list argument occurs once for each member.
  std::vector<const OpDef::Argument*> input_arguments() const;
  // Equal for nodes that compute the same.
  std::string signature() const;
};

NodeDef parse_node(std::string_view bytes, const OpDefs& ops);

}  // namespace sterling::graph
