# Everything the build needs from the system is headers, so the result links to none of it.

# Makes the interface target `target` for the library that has `header`.
function(sterling_headers target header debian_package brew_package)
  find_path(${target}_INCLUDE_DIR ${header})
  if(NOT ${target}_INCLUDE_DIR)
    message(FATAL_ERROR "${header} was not found. Install it with "
      "`apt-get install ${debian_package}` or `brew install ${brew_package}`.")
  endif()
  add_library(${target} INTERFACE)
  target_include_directories(${target} SYSTEM INTERFACE ${${target}_INCLUDE_DIR})
endfunction()

sterling_headers(sterling_fmt fmt/format.h libfmt-dev fmt)
target_compile_definitions(sterling_fmt INTERFACE FMT_HEADER_ONLY)

find_package(Threads REQUIRED)
