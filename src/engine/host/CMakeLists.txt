sterling_library(sterling_host STATIC arithmetic.cc host_engine.cc interpreter.cc windows.cc)
target_link_libraries(sterling_host PUBLIC sterling_engine)
