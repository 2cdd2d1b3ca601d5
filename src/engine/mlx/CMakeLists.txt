# The one release of MLX that the module is built against and accepts. pyproject.toml pins it.
file(STRINGS ${PROJECT_SOURCE_DIR}/pyproject.toml mlx_pin REGEX "mlx-metal==" LIMIT_COUNT 1)
string(REGEX MATCH "[0-9]+[.][0-9.]+" mlx_version "${mlx_pin}")

# The part inside the plug-in, which needs nothing of MLX.
sterling_library(sterling_mlx STATIC
  ledger.cc
  legalize.cc
  legalize_arithmetic.cc
  legalize_combining.cc
  legalize_windows.cc
  loader.cc
  memory_limit.cc
  metal/expressions.cc
  metal/planning.cc
  metal/printer.cc
  mlx_engine.cc
  sparse_updates.cc
  staging.cc
  waves.cc)
target_compile_definitions(sterling_mlx PRIVATE STERLING_MLX_VERSION="${mlx_version}")
target_link_libraries(sterling_mlx PUBLIC sterling_compiler sterling_engine ${CMAKE_DL_LIBS})

if(NOT STERLING_MLX_DIR)
  sterling_find_python_package(mlx STERLING_MLX_DIR)
endif()
set(mlx_library ${STERLING_MLX_DIR}/lib/libmlx${CMAKE_SHARED_LIBRARY_SUFFIX})
set(found_version "")
if(EXISTS ${mlx_library})
  file(STRINGS ${STERLING_MLX_DIR}/include/mlx/version.h found_version
    REGEX "define MLX_VERSION_(MAJOR|MINOR|PATCH) ")
  list(TRANSFORM found_version REPLACE "[^0-9]" "")
  list(JOIN found_version . found_version)
endif()
if(NOT found_version STREQUAL mlx_version)
  if(APPLE AND CMAKE_SYSTEM_PROCESSOR STREQUAL "arm64")
    message(FATAL_ERROR "Metal needs MLX. Run `pip install mlx-metal==${mlx_version}`.")
  endif()
  message(STATUS "MLX ${mlx_version} is not installed, so its engine is left out")
  return()
endif()

# Tests and benchmarks link these too.
sterling_library(sterling_mlx_graphs STATIC
  module/comparison.cc
  module/cpu_math.cc
  module/custom_kernel.cc
  module/excerpts.cc
  module/function.cc
  module/generated_stage.cc
  module/owner_thread.cc
  module/pending_rows.cc
  module/procedure.cc
  module/queue.cc
  module/stages.cc
  module/translate.cc
  module/trial.cc)
target_include_directories(sterling_mlx_graphs SYSTEM PUBLIC ${STERLING_MLX_DIR}/include)
target_link_libraries(sterling_mlx_graphs PUBLIC sterling_ir sterling_os ${mlx_library})
if(NOT APPLE)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS module/stand_in/metal_stdlib)
  file(READ module/stand_in/metal_stdlib metal_stdlib)
  file(CONFIGURE OUTPUT engine/mlx/metal_stdlib.inc CONTENT [[R"text(@metal_stdlib@)text"]] @ONLY)
  target_include_directories(sterling_mlx_graphs PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
  target_sources(sterling_mlx_graphs PRIVATE
    module/stand_in/clang.cc module/stand_in/fibres.cc module/stand_in/kernel.cc)
  set_source_files_properties(module/stand_in/fibres.cc PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
endif()

sterling_library(sterling_mlx_module MODULE module/backend.cc)
target_link_libraries(sterling_mlx_module PRIVATE sterling_mlx_graphs)
add_dependencies(sterling_mlx sterling_mlx_module)

# The build folder mimics site-packages, so that one rule finds the module and MLX in both.
file(CREATE_LINK ${STERLING_MLX_DIR} ${PROJECT_BINARY_DIR}/mlx SYMBOLIC)
set_target_properties(sterling_mlx_module PROPERTIES
  OUTPUT_NAME sterling_mlx
  SUFFIX ${CMAKE_SHARED_LIBRARY_SUFFIX}
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/sterling
  BUILD_WITH_INSTALL_RPATH ON
  INSTALL_RPATH $<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>/../mlx/lib)
if(APPLE)
  target_link_options(sterling_mlx_module PRIVATE LINKER:-exported_symbol,_sterling_open_mlx)
else()
  target_link_options(sterling_mlx_module PRIVATE
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/module/exports.map LINKER:--no-undefined)
endif()
install(TARGETS sterling_mlx_module LIBRARY DESTINATION sterling)
