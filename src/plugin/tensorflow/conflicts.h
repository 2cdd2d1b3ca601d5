#pragma once

namespace sterling::plugin {

// TensorFlow aborts if two platforms have devices of one type. This finds a type that is free, or
// else throws Error, with advice for the user.
void choose_device_type();
const char* device_type();

}  // namespace sterling::plugin
