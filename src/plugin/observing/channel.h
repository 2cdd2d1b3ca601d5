// Messages to and from the process that observes this one. The other end is _checking/channel.py.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "os/local_socket.h"
#include "plugin/tensorflow/tf_api.h"

namespace sterling::plugin {

struct HostTensor {
  std::string role;  // variable, input, output, update or stream
  std::string tag;   // identifies an update or a stream
  TF_DataType dtype{};
  Shape shape;
  std::string_view bytes;
  std::shared_ptr<const std::string> storage;  // which has those bytes, and perhaps others

  TensorView view() const { return {dtype, shape, const_cast<char*>(bytes.data()), bytes.size()}; }
};

struct Message {
  std::vector<std::string> texts;  // the first is the kind of message
  std::vector<HostTensor> tensors;
};

// Every method throws if the other end is gone.
class Channel {
 public:
  explicit Channel(const std::string& path) : socket_(path) {}

  void send(const Message& message) const;
  Message receive() const;

 private:
  os::LocalSocket socket_;
};

}  // namespace sterling::plugin
