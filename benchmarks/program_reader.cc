#include "program_reader.h"

#include <algorithm>
#include <sstream>

#include "ir/error.h"

namespace sterling {
namespace {

using ir::Prim;
using Words = std::vector<std::string>;

Words next_line(std::istream& file) {
  std::string line;
  require(static_cast<bool>(std::getline(file, line)), "the file holds no whole program");
  std::istringstream stream(line);
  Words words;
  for (std::string word; stream >> word;) words.push_back(word);
  return words;
}

// Those in a word such as "f32[2,3]" or "axes=[0]" after its bracket, or "count=4" after its sign.
Ints numbers_in(std::string word) {
  word.erase(0, word.find(word.ends_with(']') ? '[' : '=') + 1);
  std::replace(word.begin(), word.end(), ',', ' ');
  std::istringstream stream(word);
  Ints numbers;
  for (int64_t number = 0; stream >> number;) numbers.push_back(number);
  return numbers;
}

template <typename Enum>
Enum named(std::string_view name, Enum last) {
  for (int i = 0; i <= static_cast<int>(last); ++i) {
    if (name_of(static_cast<Enum>(i)) == name) return static_cast<Enum>(i);
  }
  fail(ErrorCode::invalid_argument, "\"{}\" has no meaning in a program", name);
}

ir::Constant constant_of(const Type& type, Words shown) {
  std::erase(shown, "...");
  Literal value(type);
  for (int64_t i = 0; i < value.size(); ++i) {
    const char* word = shown.at(i % shown.size()).c_str();
    is_float(type.dtype) ? value.set_real(i, std::strtod(word, nullptr))
                         : value.set_integer(i, std::strtoll(word, nullptr, 10));
  }
  return {std::make_shared<const Literal>(std::move(value))};
}

ir::Program read_nodes(std::istream& file);

ir::Attributes attributes_of(const ir::Node& node, const Words& words, std::istream& file) {
  const auto ints = [&](int i) { return numbers_in(words.at(i)); };
  const auto number = [&](int i) { return static_cast<int>(ints(i).at(0)); };
  if (node.prim == Prim::constant) return constant_of(node.type, words);
  if (words.empty()) return {};
  switch (node.prim) {
    case Prim::transpose:
      return ir::Permutation{ints(0)};
    case Prim::slice:
      return ir::Slice{ints(0), ints(1)};
    case Prim::pad:
      return ir::Padding{ints(0)};
    case Prim::reduce:
    case Prim::scan:
    case Prim::scatter:
      return ir::Reduction{named(words[0], ir::Combiner::last), ints(1)};
    case Prim::loop:
      return ir::Loop{std::make_shared<const ir::Program>(read_nodes(file)), number(0), number(1),
                      number(2), words.at(3) == "backwards"};
    default:
      if (words.size() == 1) return ir::Index{number(0)};
      return ir::Window{ints(0), ints(1), ints(2), ints(3), ints(4), number(5)};
  }
}

ir::Program read_nodes(std::istream& file) {
  ir::Program program;
  for (Words words = next_line(file);; words = next_line(file)) {
    if (words.size() < 2) continue;  // the brace that closes a loop
    auto rest = words.begin() + (words[0] == "return" ? 1 : 4);
    std::vector<ir::NodeId> references;
    for (; rest < words.end() && rest->starts_with('%'); ++rest) {
      references.push_back(std::stoi(rest->substr(1)));
    }
    if (words[0] == "return") {
      program.outputs = references;
      for (; rest < words.end(); ++rest) {
        const Ints pair = numbers_in(*rest);
        program.updates.push_back({static_cast<size_t>(pair[0]), static_cast<size_t>(pair[1])});
      }
      return program;
    }
    const Type type{named(words[1].substr(0, words[1].find('[')), DType::f64),
                    numbers_in(words[1])};
    ir::Node node{named(words.at(3), ir::kPrimitives.back().prim), type, references};
    node.attributes = attributes_of(node, {rest, words.end()}, file);
    if (node.prim == Prim::input) {
      const size_t index = node.as<ir::Index>().value;
      program.inputs.resize(std::max(program.inputs.size(), index + 1));
      program.inputs[index] = type;
    }
    program.nodes.push_back(std::move(node));
  }
}

}  // namespace

ir::Program read_dumped_program(std::istream& file) {
  while (next_line(file) != Words{"program:"}) {
  }
  return read_nodes(file);
}

}  // namespace sterling
