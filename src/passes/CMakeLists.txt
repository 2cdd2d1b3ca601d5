sterling_library(sterling_passes STATIC
  attention/body.cc
  attention/fusing.cc
  attention/layout.cc
  attention/masking.cc
  attention/policy.cc
  attention/score_readers.cc
  attention/softmax.cc
  float64_bits.cc
  guards.cc
  loop_analysis.cc
  loop_concats.cc
  loop_hoisting.cc
  merged_reductions.cc
  ordered_scatter.cc
  pipeline.cc
  rewrite.cc
  stacking.cc
  subprogram.cc)
target_link_libraries(sterling_passes PUBLIC sterling_ir sterling_os)
