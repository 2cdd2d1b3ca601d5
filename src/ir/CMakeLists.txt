sterling_library(sterling_ir STATIC
  builder.cc
  combining.cc
  elementwise.cc
  literal.cc
  loop.cc
  printer.cc
  program.cc
  text.cc
  type.cc
  views.cc)
