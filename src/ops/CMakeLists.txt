# An object library, because nothing refers by name to the files that register lowerings.
sterling_library(sterling_ops OBJECT
  activations.cc
  binary.cc
  blocks.cc
  classification.cc
  colours.cc
  context.cc
  convolution.cc
  diagonals.cc
  einsum.cc
  image_layout.cc
  indexing.cc
  joining.cc
  lowering.cc
  matmul.cc
  padding.cc
  per_channel.cc
  philox.cc
  pooling.cc
  random.cc
  rearranging.cc
  reductions.cc
  registry.cc
  resizing.cc
  slicing.cc
  sources.cc
  training.cc
  trigonometry.cc
  unary.cc
  warping.cc)
target_link_libraries(sterling_ops PUBLIC sterling_ir)
