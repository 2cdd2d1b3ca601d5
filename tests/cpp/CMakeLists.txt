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
  target_link_libraries(${target} PRIVATE GTest::gmock GTest::gtest_main)
  target_include_directories(${target} PRIVATE .)
  target_compile_definitions(${target} PRIVATE STERLING_BUILD_DIR="${PROJECT_BINARY_DIR}")
  set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endfunction()

function(sterling_run name target filter)
  add_test(NAME ${name} COMMAND ${target} --gtest_brief=1 --gtest_filter=${filter})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT
    "XDG_CACHE_HOME=${PROJECT_BINARY_DIR}/cache;MLX_CPU_CACHE_DIR=${PROJECT_BINARY_DIR}/cache/mlx")
endfunction()

sterling_test(unit_tests
  unit/float64_bits_test.cc
  unit/host_test.cc
  unit/ir_test.cc
  unit/mlx_gate_test.cc
  unit/reference_test.cc
  unit/self_test_test.cc
  unit/staging_test.cc)
target_link_libraries(unit_tests PRIVATE sterling_mlx sterling_ops sterling_range_allocator sterling_test_support)
sterling_run(units unit_tests *)

sterling_test(engine_tests
  conformance/attention_test.cc
  conformance/combining_test.cc
  conformance/elementwise_test.cc
  conformance/engines.cc
  conformance/fixture.cc
  conformance/loops_test.cc
  conformance/memory_test.cc
  conformance/random_test.cc
  conformance/rows_test.cc
  conformance/views_test.cc
  conformance/windows_test.cc)
target_link_libraries(engine_tests PRIVATE sterling_test_support sterling_vulkan)
# In two parts, so that they run side by side.
sterling_run(engines engine_tests -*/mlx_*:*/like_*:*/vulkan)
sterling_run(engines_vulkan engine_tests */vulkan)
sterling_run(loose_functions engine_tests *Functions*/like_integrated)
foreach(gpu radeon arc integrated)
  sterling_run(like_${gpu} engine_tests */like_${gpu})
endforeach()

sterling_test(compiler_tests
  compiler/attention_policy_test.cc
  compiler/coarseness_test.cc
  compiler/kernel_ir_test.cc
  compiler/memory_test.cc
  compiler/plan_test.cc)
target_link_libraries(compiler_tests PRIVATE sterling_compiler sterling_test_support)
sterling_run(compiler compiler_tests *)

sterling_test(runtime_tests
  runtime/failures_test.cc
  runtime/open_loops_test.cc
  runtime/pacer_test.cc
  runtime/threads_test.cc
  runtime/waiting_test.cc)
target_link_libraries(runtime_tests PRIVATE sterling_host sterling_runtime)
sterling_run(runtime runtime_tests *)

sterling_test(vulkan_tests
  vulkan/depthwise_test.cc
  vulkan/downloads_test.cc
  vulkan/first_use_test.cc
  vulkan/guards_test.cc
  vulkan/loose_arithmetic_test.cc
  vulkan/memory_test.cc
  vulkan/moltenvk_test.cc
  vulkan/pipeline_store_test.cc
  vulkan/running_test.cc
  vulkan/specialiser_test.cc
  vulkan/subgroups_test.cc
  vulkan/tile_timer_test.cc
  vulkan/watchdog_test.cc)
target_link_libraries(vulkan_tests PRIVATE sterling_test_support sterling_vulkan)
sterling_run(vulkan vulkan_tests *)

if(TARGET sterling_mlx_module)
  target_link_libraries(engine_tests PRIVATE sterling_mlx)
  target_compile_definitions(engine_tests PRIVATE STERLING_HAS_MLX)

  sterling_library(other_mlx MODULE mlx/other_version.cc)
  set_target_properties(other_mlx PROPERTIES
    OUTPUT_NAME mlx
    SUFFIX ${CMAKE_SHARED_LIBRARY_SUFFIX}
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/other_packages/mlx/lib)
  sterling_test(mlx_tests
    mlx/backend_test.cc
    mlx/excerpts_test.cc
    mlx/generated_kernels_test.cc
    mlx/queue_test.cc
    mlx/sparse_updates_test.cc
    mlx/trial_test.cc)
  target_link_libraries(mlx_tests PRIVATE sterling_mlx sterling_mlx_graphs sterling_test_support)
  add_dependencies(mlx_tests other_mlx)
  sterling_run(mlx_backend mlx_tests *)

  # Without Metal each new kernel costs a run of clang, so the two share one process and its cache.
  sterling_run(mlx_kernels engine_tests */mlx_kernels:*/mlx_trust)
  if(APPLE)
    sterling_run(mlx_fused engine_tests */mlx_fused)
  else()
    # MLX's CPU back end spends a second in the C++ compiler on each fused kernel.
    sterling_run(mlx_fused engine_tests *.Random*fused:*.Constants*fused:*.LongChains*fused)
  endif()
endif()
