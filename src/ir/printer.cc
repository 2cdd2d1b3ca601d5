#include "ir/printer.h"

#include <algorithm>

namespace sterling::ir {
namespace {

struct AttributePrinter {
  std::string operator()(std::monostate /*none*/) const { return ""; }
  std::string operator()(const Index& index) const { return formatted(" {}", index.value); }
  std::string operator()(const Permutation& p) const { return formatted(" axes={}", p.axes); }
  std::string operator()(const Padding& p) const { return formatted(" low={}", p.low); }

  std::string operator()(const Slice& slice) const {
    return formatted(" starts={} steps={}", slice.starts, slice.steps);
  }

  std::string operator()(const Constant& constant) const {
    constexpr int64_t kShown = 8;
    const Literal& value = *constant.value;
    std::string text;
    for (int64_t i = 0; i < std::min(value.size(), kShown); ++i) {
      text += is_float(value.dtype()) ? formatted(" {}", value.real(i))
                                      : formatted(" {}", value.integer(i));
    }
    return value.size() > kShown ? text + " ..." : text;
  }

  std::string operator()(const Reduction& reduction) const {
    return formatted(" {} axes={}", name_of(reduction.combiner), reduction.axes);
  }

  std::string operator()(const Window& w) const {
    return formatted(" size={} stride={} dilation={} low={} high={} groups={}", w.size, w.stride,
                     w.dilation, w.pad_low, w.pad_high, w.groups);
  }

  std::string operator()(const Loop& loop) const {
    std::string text = formatted(" count={} carried={} scanned={}{} {{", loop.count, loop.carried,
                                 loop.scanned, loop.backwards ? " backwards" : "");
    if (loop.kind == Loop::Kind::guarded) text = " guarded {";
    if (loop.kind == Loop::Kind::attention) text = " attention {";
    if (loop.kind == Loop::Kind::open_ended)
      text = formatted(" open-ended carried={} {{", loop.carried);
    for (char letter : "\n" + to_string(*loop.body)) {
      text += letter;
      if (letter == '\n') text += "  ";
    }
    return text.substr(0, text.size() - 2) + "}";
  }
};

std::string references(const std::vector<NodeId>& ids) {
  std::string text;
  for (NodeId id : ids) text += formatted(" %{}", id);
  return text;
}

}  // namespace

std::string to_string(const Program& program) {
  std::string text;
  for (NodeId id = 0; id < program.size(); ++id) {
    const Node& node = program[id];
    text += formatted("%{}: {} = {}{}{}\n", id, node.type, name_of(node.prim),
                      references(node.operands), std::visit(AttributePrinter{}, node.attributes));
  }
  text += "return" + references(program.outputs);
  for (const auto& [input, output] : program.updates)
    text += formatted(" update=[{},{}]", input, output);
  return text + "\n";
}

}  // namespace sterling::ir
