sterling_headers(sterling_volk volk.h libvulkan-volk-dev vulkan-volk)
sterling_headers(sterling_vulkan_headers vulkan/vulkan.h libvulkan-dev vulkan-headers)
sterling_headers(sterling_spirv_headers spirv/unified1/spirv.hpp spirv-headers spirv-headers)

sterling_library(sterling_vulkan STATIC
  driver/adapter.cc
  driver/heaps.cc
  driver/instance.cc
  driver/loader.c
  driver/logical_device.cc
  driver/makers.cc
  driver/matrix_units.cc
  driver/memory_pool.cc
  driver/pipeline_store.cc
  driver/pipelines.cc
  executable.cc
  first_use.cc
  queue/batch.cc
  queue/commands.cc
  queue/downloads.cc
  queue/launching.cc
  queue/queue.cc
  queue/recording.cc
  queue/stopwatch.cc
  queue/storage.cc
  queue/submission_budget.cc
  queue/transfers.cc
  spirv/arithmetic.cc
  spirv/matrices.cc
  spirv/module.cc
  spirv/printer.cc
  specialiser.cc
  tile_timer.cc
  undo.cc
  vulkan_engine.cc)
target_link_libraries(sterling_vulkan PUBLIC
  sterling_compiler sterling_engine sterling_spirv_headers sterling_volk sterling_vulkan_headers
  Threads::Threads ${CMAKE_DL_LIBS})
set_source_files_properties(driver/loader.c PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
