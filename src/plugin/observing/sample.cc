#include "plugin/observing/sample.h"

#include "plugin/gpu.h"
#include "plugin/kernels/kernel_call.h"

namespace sterling::plugin {

HeldTensor held(const HostTensor& tensor) {
  const TensorView view = tensor.view();
  const std::optional<Type> type = view.type();
  if (!type) throw Unsupported("an input has a dtype that Sterling does not support");
  return {tensor.role, tensor.tag, tensor.dtype, *type, value_of(view)};
}

// Each read may wait behind a step of the program, so the tensors share one.
std::vector<HostTensor> TensorReader::downloaded(const std::vector<HeldTensor>& tensors) {
  std::vector<runtime::Piece> pieces;
  size_t total = 0;
  for (const HeldTensor& tensor : tensors) {
    pieces.push_back({tensor.value, 0, tensor.type.bytes()});
    total += tensor.type.bytes();
  }
  const std::shared_ptr<std::string> room = room_for(total);
  current_gpu().device.read(pieces, reinterpret_cast<std::byte*>(room->data()));
  std::vector<HostTensor> copies;
  for (std::string_view rest = *room; const HeldTensor& tensor : tensors) {
    const std::string_view bytes = rest.substr(0, tensor.type.bytes());
    copies.push_back({tensor.role, tensor.tag, tensor.dtype, tensor.type.shape, bytes, room});
    rest.remove_prefix(bytes.size());
  }
  return copies;
}

std::shared_ptr<std::string> TensorReader::room_for(size_t bytes) {
  const std::lock_guard lock(mutex_);
  if (room_.use_count() != 1 || room_->size() < bytes) {
    room_.reset();  // first, so that the old and the new are not held together
    room_ = std::make_shared<std::string>(bytes, '\0');
  }
  return room_;
}

size_t Sample::bytes() const {
  size_t total = 0;
  for (const HeldTensor& tensor : tensors) total += tensor.type.bytes();
  return total;
}

}  // namespace sterling::plugin
