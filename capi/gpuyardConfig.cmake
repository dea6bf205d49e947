# find_package(gpuyard) gives two targets:
#
#   gpuyard::gpuyard   the library, with gpuyard.h and gpuyard.hpp
#   gpuyard::fortran   the same with the module, if the project has enabled Fortran
#
# This file goes in lib/cmake/gpuyard.
get_filename_component(_gpuyard_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

if(NOT TARGET gpuyard::gpuyard)
  add_library(gpuyard::gpuyard SHARED IMPORTED GLOBAL)
  set_target_properties(gpuyard::gpuyard PROPERTIES
    IMPORTED_LOCATION "${_gpuyard_prefix}/lib/libgpuyard.so.1"
    IMPORTED_SONAME libgpuyard.so.1
    INTERFACE_INCLUDE_DIRECTORIES "${_gpuyard_prefix}/include")
endif()

# No two compilers read each other's modules, so the project's own builds it, once.
if(CMAKE_Fortran_COMPILER_LOADED AND NOT TARGET gpuyard::fortran)
  add_library(gpuyard_fortran STATIC EXCLUDE_FROM_ALL "${_gpuyard_prefix}/include/gpuyard.f90")
  set_target_properties(gpuyard_fortran PROPERTIES
    POSITION_INDEPENDENT_CODE ON
    Fortran_MODULE_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/gpuyard_module")
  target_include_directories(gpuyard_fortran PUBLIC "${CMAKE_CURRENT_BINARY_DIR}/gpuyard_module")
  target_link_libraries(gpuyard_fortran PUBLIC gpuyard::gpuyard)
  add_library(gpuyard::fortran ALIAS gpuyard_fortran)
endif()

unset(_gpuyard_prefix)
