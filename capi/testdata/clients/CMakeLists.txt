cmake_minimum_required(VERSION 3.18)
project(clients C CXX Fortran)
add_compile_options(-Wall -Wextra -Werror)
find_package(gpuyard 1 REQUIRED)

add_executable(from_c client.c)
target_link_libraries(from_c gpuyard::gpuyard)

add_executable(from_optimised_c client.c)
target_compile_options(from_optimised_c PRIVATE -O2)
target_link_libraries(from_optimised_c gpuyard::gpuyard)

add_executable(from_cxx client.cpp)
target_compile_features(from_cxx PRIVATE cxx_std_17)
target_link_libraries(from_cxx gpuyard::gpuyard)

add_executable(from_optimised_cxx client.cpp)
target_compile_features(from_optimised_cxx PRIVATE cxx_std_17)
target_compile_options(from_optimised_cxx PRIVATE -O2)
target_link_libraries(from_optimised_cxx gpuyard::gpuyard)

add_executable(from_fortran client.f90)
target_link_libraries(from_fortran gpuyard::fortran)
