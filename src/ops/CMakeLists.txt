# An object library, because nothing refers by name to the files that register lowerings.
sterling_library(sterling_ops OBJECT
  context.cc
  registry.cc)
target_link_libraries(sterling_ops PUBLIC sterling_ir)
