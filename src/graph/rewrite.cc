#include "graph/rewrite.h"

#include <functional>
#include <optional>
#include <protozero/pbf_writer.hpp>

#include "graph/wire.h"

namespace sterling::graph {
namespace {

using Edit = std::function<std::optional<std::string>(std::string_view)>;

// Replaces or drops each occurrence of a message field, and copies the other fields unread.
std::string edit_field(std::string_view message, uint32_t number, const Edit& edit) {
  std::string result;
  protozero::pbf_writer writer(result);
  auto reader = reader_of(message);
  for (const char* start = message.data(); reader.next(); start = reader.data().data()) {
    if (reader.tag() != number) {
      reader.skip();
      result.append(start, reader.data().data());
    } else if (const auto edited = edit(take_bytes(reader))) {
      writer.add_message(number, *edited);
    }
  }
  return result;
}

std::optional<std::string> unless_xla_demand(std::string_view attribute) {
  if (bytes_field(attribute, /*key*/ 1) == "_XlaMustCompile") return std::nullopt;
  return std::string(attribute);
}

std::string node_without_xla(std::string_view node) {
  const bool on_cpu = bytes_field(node, /*device*/ 4).find("CPU") != std::string_view::npos;
  return on_cpu ? std::string(node) : edit_field(node, /*attr*/ 5, unless_xla_demand);
}

}  // namespace

std::string without_xla(std::string_view graph) {
  return edit_field(graph, /*node*/ 1, node_without_xla);
}

}  // namespace sterling::graph
