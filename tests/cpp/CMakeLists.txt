find_package(GTest REQUIRED)

sterling_library(sterling_test_support STATIC
  support/random.cc
  support/random_program.cc
  support/reference.cc
  support/slack.cc)
target_include_directories(sterling_test_support PUBLIC .)
target_link_libraries(sterling_test_support PUBLIC sterling_host)

function(sterling_test target)
  add_executable(${target} ${ARGN})
  sterling_configure(${target})
  target_link_libraries(${target} PRIVATE sterling_test_support GTest::gtest_main)
  set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  add_test(NAME ${target} COMMAND ${target} --gtest_brief=1)
endfunction()

sterling_test(unit_tests unit/host_test.cc unit/ir_test.cc unit/reference_test.cc)

sterling_test(engine_tests
  conformance/combining_test.cc
  conformance/elementwise_test.cc
  conformance/engines.cc
  conformance/fixture.cc
  conformance/memory_test.cc
  conformance/random_test.cc
  conformance/views_test.cc
  conformance/windows_test.cc)
target_link_libraries(engine_tests PRIVATE sterling_host sterling_vulkan)
