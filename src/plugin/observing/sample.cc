#include "plugin/observing/sample.h"

#include <span>

#include "plugin/gpu.h"
#include "plugin/kernels/kernel_call.h"

namespace sterling::plugin {
namespace {

std::vector<HostTensor> downloaded_together(std::span<const HeldTensor> tensors) {
  std::vector<runtime::Piece> pieces;
  std::vector<HostTensor> copies;
  size_t total = 0;
  for (const HeldTensor& tensor : tensors) {
    pieces.push_back({tensor.value, 0, tensor.type.bytes()});
    copies.push_back({tensor.role, tensor.tag, tensor.dtype, tensor.type.shape, {}});
    total += tensor.type.bytes();
  }
  std::string bytes(total, '\0');
  current_gpu().device.read(pieces, reinterpret_cast<std::byte*>(bytes.data()));
  if (copies.size() == 1) {
    copies[0].bytes = std::move(bytes);
    return copies;
  }
  for (size_t i = 0, offset = 0; i < copies.size(); offset += pieces[i++].size) {
    copies[i].bytes = bytes.substr(offset, pieces[i].size);
  }
  return copies;
}

}  // namespace

HeldTensor held(const HostTensor& tensor) {
  const TensorView view = tensor.view();
  const std::optional<Type> type = view.type();
  if (!type) throw Unsupported("an input has a dtype that Sterling does not support");
  return {tensor.role, tensor.tag, tensor.dtype, *type, value_of(view)};
}

HostTensor downloaded(const HeldTensor& tensor) {
  return std::move(downloaded_together({&tensor, 1})[0]);
}

std::vector<HostTensor> downloaded(const std::vector<HeldTensor>& tensors) {
  // Each read may wait behind a step of the program, so small tensors share one.
  constexpr size_t kMostBytesTogether = size_t{16} << 20;
  std::vector<HostTensor> copies;
  copies.reserve(tensors.size());
  for (auto first = tensors.begin(); first != tensors.end();) {
    auto last = first + 1;
    for (size_t bytes = first->type.bytes(); last != tensors.end(); ++last) {
      bytes += last->type.bytes();
      if (bytes > kMostBytesTogether) break;
    }
    for (HostTensor& copy : downloaded_together({first, last})) copies.push_back(std::move(copy));
    first = last;
  }
  return copies;
}

size_t Sample::bytes() const {
  size_t total = 0;
  for (const HeldTensor& tensor : tensors) total += tensor.type.bytes();
  return total;
}

}  // namespace sterling::plugin
