#pragma once

namespace sterling::plugin {

// Tells TensorFlow which ops the device runs.
void register_kernels();

}  // namespace sterling::plugin
