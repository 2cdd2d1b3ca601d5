sterling_library(sterling_engine STATIC range_allocator.cc)
target_link_libraries(sterling_engine PUBLIC sterling_ir)

add_subdirectory(host)
add_subdirectory(vulkan)

sterling_library(sterling_select STATIC select.cc)
target_link_libraries(sterling_select PUBLIC sterling_host sterling_vulkan)
