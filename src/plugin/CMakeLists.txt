# TensorFlow's C headers come with its wheel. Nothing of TensorFlow is linked.
if(NOT STERLING_TF_INCLUDE_DIR)
  sterling_find_python_package(tensorflow tensorflow_dir)
  set(STERLING_TF_INCLUDE_DIR ${tensorflow_dir}/include)
endif()
if(NOT EXISTS ${STERLING_TF_INCLUDE_DIR}/tensorflow/c/kernels.h)
  message(FATAL_ERROR "TensorFlow's C headers were not found. Set Python_EXECUTABLE to a Python "
    "that has TensorFlow, or STERLING_TF_INCLUDE_DIR to its include folder.")
endif()

sterling_library(sterling_entry_points OBJECT
  entry_points.cc
  gpu.cc
  kernels/cluster_kernel.cc
  kernels/cpu_contexts.cc
  kernels/cpu_threads.cc
  kernels/fallback.cc
  kernels/kernel_call.cc
  kernels/list_kernels.cc
  kernels/node_kernel.cc
  kernels/probes.cc
  kernels/random_stream.cc
  kernels/registration.cc
  kernels/special_kernels.cc
  kernels/transfer_kernels.cc
  observing/channel.cc
  observing/checker.cc
  observing/connection.cc
  observing/dump.cc
  observing/expenses.cc
  observing/explainer.cc
  observing/guard.cc
  observing/observer.cc
  observing/replay.cc
  observing/sample.cc
  python/interpreter.cc
  python/package_api.cc
  tensorflow/conflicts.cc
  tensorflow/graph_optimizer.cc
  tensorflow/platform.cc
  tensorflow/profiler.cc
  tensorflow/tf_api.cc)
target_include_directories(sterling_entry_points SYSTEM PRIVATE ${STERLING_TF_INCLUDE_DIR})
target_link_libraries(sterling_entry_points PUBLIC sterling_graph sterling_runtime)

# sterling_plugin_library(target file_name [sources...])
function(sterling_plugin_library target file_name)
  sterling_library(${target} MODULE ${ARGN})
  target_link_libraries(${target} PRIVATE sterling_entry_points sterling_graph sterling_ops
    sterling_runtime sterling_select Threads::Threads ${CMAKE_DL_LIBS})
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME ${file_name}
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

  # No template instance of ours may stand in for one of TensorFlow's, or the reverse.
  if(APPLE)
    set_target_properties(${target} PROPERTIES SUFFIX .dylib)
    foreach(symbol SE_InitPlugin TF_InitKernel TF_InitGraph TF_InitProfiler sterling_*)
      target_link_options(${target} PRIVATE "LINKER:-exported_symbol,_${symbol}")
    endforeach()
  elseif(NOT WIN32)
    target_link_options(${target} PRIVATE
      LINKER:--version-script=${CMAKE_CURRENT_FUNCTION_LIST_DIR}/exports.map LINKER:--no-undefined)
  endif()
endfunction()

sterling_plugin_library(sterling_plugin sterling)
install(TARGETS sterling_plugin LIBRARY DESTINATION tensorflow-plugins)

if(NOT WIN32)
  add_subdirectory(bridge)
endif()
