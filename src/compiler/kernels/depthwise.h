// Large depthwise convolutions and their gradients. Neighbouring windows overlap, so a thread takes
// a block of pixels, for four channels, and loads each pixel under them once.
#pragma once

#include "compiler/kernels/anchors.h"

namespace sterling::compiler {

// `x` and `y` are the shapes of the convolution's input and result. False if this one does not
// suit.
bool try_plan_depthwise(const Anchor& anchor, const Shape& x, const Shape& y);

}  // namespace sterling::compiler
