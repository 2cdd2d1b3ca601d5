# By itself, so that the runtime's tests need not build the compiler under each sanitizer.
sterling_library(sterling_range_allocator STATIC plan/range_allocator.cc)

sterling_library(sterling_compiler STATIC
  compiler.cc
  fusion/coarseness.cc
  fusion/in_place.cc
  fusion/loop_rows.cc
  fusion/materialisation.cc
  fusion/outline.cc
  fusion/row_fusion.cc
  fusion/schedule.cc
  indexing/affine.cc
  indexing/windows.cc
  kernel_ir/builder.cc
  kernel_ir/coarse_math.cc
  kernel_ir/elementwise.cc
  kernel_ir/error_function.cc
  kernel_ir/kernel.cc
  kernel_ir/kernel_program.cc
  kernel_ir/math.cc
  kernel_ir/operators.cc
  kernel_ir/rounded_division.cc
  kernel_ir/subgroups.cc
  kernel_ir/text.cc
  kernel_ir/trigonometry.cc
  kernels/attention/attention.cc
  kernels/attention/in_registers.cc
  kernels/attention/on_matrix_units.cc
  kernels/contraction.cc
  kernels/depthwise.cc
  kernels/expander.cc
  kernels/fused_expression.cc
  kernels/fused_loop.cc
  kernels/map.cc
  kernels/matrix_tiles.cc
  kernels/pools.cc
  kernels/products.cc
  kernels/reduce.cc
  kernels/register_tiles.cc
  kernels/rows.cc
  kernels/scan.cc
  kernels/scatter.cc
  kernels/sort.cc
  kernels/tile.cc
  kernels/tiling.cc
  kernels/unrolled_loop.cc
  kernels/winograd.cc
  plan/batching.cc
  plan/memory_plan.cc
  plan/ordering.cc
  plan/overwriting.cc
  plan/plan.cc
  plan/planner.cc
  plan/specialisation_policy.cc
  repeated_fusions.cc
  stages.cc)
target_link_libraries(sterling_compiler PUBLIC sterling_passes sterling_range_allocator)
