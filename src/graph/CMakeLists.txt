sterling_headers(sterling_protozero protozero/pbf_reader.hpp libprotozero-dev protozero)

sterling_library(sterling_graph STATIC
  definitions.cc
  kernel_plan.cc
  lowered_node.cc
  node_def.cc
  rewrite.cc)
target_link_libraries(sterling_graph PUBLIC sterling_ir PRIVATE sterling_protozero)
