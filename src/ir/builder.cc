#include "ir/builder.h"

#include "ir/error.h"

namespace sterling::ir {
namespace {

size_t hash_of(const Node& node) {
  auto hash = static_cast<size_t>(node.prim);
  const auto mix = [&](uint64_t value) { hash = hash * 0x9e3779b97f4a7c15 + value; };
  const auto mix_all = [&](const auto& values) {
    for (auto value : values) mix(value);
  };
  mix(static_cast<uint64_t>(node.type.dtype));
  mix_all(node.type.shape);
  mix_all(node.operands);
  if (const auto* index = std::get_if<Index>(&node.attributes)) mix(index->value);
  if (const auto* slice = std::get_if<Slice>(&node.attributes)) mix_all(slice->starts);
  if (const auto* constant = std::get_if<Constant>(&node.attributes)) {
    if (constant->value->size() > 0) mix(constant->value->bits(0));
  }
  return hash;
}

}  // namespace

Tensor Builder::input(Type type) {
  inputs_.push_back(type);
  return intern({Prim::input, std::move(type), {}, Index{static_cast<int>(inputs_.size()) - 1}});
}

Tensor Builder::constant(Literal value) {
  const auto stored = std::make_shared<const Literal>(std::move(value));
  return intern({Prim::constant, stored->type(), {}, Constant{stored}});
}

Tensor Builder::add(Prim prim, Type type, const Tensors& operands, Attributes attributes) {
  for (int64_t dim : type.shape) require(dim >= 0, "shape {} has a negative size", type.shape);
  if (type.bytes() == 0) return constant(Literal(type));
  Node node{prim, std::move(type), {}, std::move(attributes)};
  for (const Tensor& operand : operands) {
    ensure(operand.size() > 0, "{} was given an empty {}", name_of(prim), operand.type());
    node.operands.push_back(operand.id());
  }
  return intern(std::move(node));
}

Tensor Builder::intern(Node node) {
  const size_t hash = hash_of(node);
  for (auto [it, end] = by_hash_.equal_range(hash); it != end; ++it) {
    if (nodes_[it->second] == node) return {this, it->second};
  }
  const auto id = static_cast<NodeId>(nodes_.size());
  nodes_.push_back(std::move(node));
  by_hash_.emplace(hash, id);
  return {this, id};
}

Program Builder::finish(const Tensors& outputs) const {
  std::vector<bool> needed(nodes_.size());
  for (const Tensor& output : outputs) needed[output.id()] = true;
  for (size_t id = nodes_.size(); id-- > 0;) {
    if (!needed[id]) continue;
    for (NodeId operand : nodes_[id].operands) needed[operand] = true;
  }

  Program program{inputs_, {}, {}};
  std::vector<NodeId> renumbered(nodes_.size());
  for (size_t id = 0; id < nodes_.size(); ++id) {
    if (!needed[id]) continue;
    renumbered[id] = program.size();
    Node& node = program.nodes.emplace_back(nodes_[id]);
    for (NodeId& operand : node.operands) operand = renumbered[operand];
  }
  for (const Tensor& output : outputs) program.outputs.push_back(renumbered[output.id()]);
  return program;
}

}  // namespace sterling::ir
