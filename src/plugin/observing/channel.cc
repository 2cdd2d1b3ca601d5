// On the wire, a list is its length and then its members, and a number is an int64 in native byte
// order. The writer buffers small parts, so that a small message takes one system call.
#include "plugin/observing/channel.h"

namespace sterling::plugin {
namespace {

// Gathers the small parts, so that a small message is one system call.
class Writer {
 public:
  explicit Writer(const os::LocalSocket& socket) : socket_(socket) {}

  void number(int64_t value) { pending_.append(reinterpret_cast<char*>(&value), sizeof value); }
  void text(std::string_view bytes) {
    constexpr size_t kMostGathered = 1 << 16;
    number(std::ssize(bytes));
    if (bytes.size() <= kMostGathered) {
      pending_ += bytes;
      return;
    }
    flush();
    socket_.write(bytes);
  }
  void flush() {
    socket_.write(pending_);
    pending_.clear();
  }

 private:
  const os::LocalSocket& socket_;
  std::string pending_;
};

int64_t read_number(const os::LocalSocket& socket) {
  int64_t value = 0;
  socket.read(&value, sizeof value);
  return value;
}

std::string read_text(const os::LocalSocket& socket) {
  std::string text(read_number(socket), '\0');
  socket.read(text.data(), text.size());
  return text;
}

}  // namespace

void Channel::send(const Message& message) const {
  Writer writer(socket_);
  writer.number(std::ssize(message.texts));
  for (const std::string& text : message.texts) writer.text(text);
  writer.number(std::ssize(message.tensors));
  for (const HostTensor& tensor : message.tensors) {
    writer.text(tensor.role);
    writer.text(tensor.tag);
    writer.number(tensor.dtype);
    writer.number(tensor.shape.rank());
    for (int64_t size : tensor.shape) writer.number(size);
    writer.text(tensor.bytes);
  }
  writer.flush();
}

Message Channel::receive() const {
  Message message;
  message.texts.resize(read_number(socket_));
  for (std::string& text : message.texts) text = read_text(socket_);
  message.tensors.resize(read_number(socket_));
  for (HostTensor& tensor : message.tensors) {
    tensor.role = read_text(socket_);
    tensor.tag = read_text(socket_);
    tensor.dtype = static_cast<TF_DataType>(read_number(socket_));
    tensor.shape.resize(read_number(socket_));
    for (int64_t& size : tensor.shape) size = read_number(socket_);
    tensor.storage = std::make_shared<std::string>(read_text(socket_));
    tensor.bytes = *tensor.storage;
  }
  return message;
}

}  // namespace sterling::plugin
