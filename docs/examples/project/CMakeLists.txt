cmake_minimum_required(VERSION 3.20)
project(app C)

find_program(KILN kiln REQUIRED)
set(from ${CMAKE_CURRENT_SOURCE_DIR})
set(to ${CMAKE_CURRENT_BINARY_DIR})
add_custom_command(
  OUTPUT ${to}/kernels.h
  BYPRODUCTS ${to}/kernels.c
  COMMAND ${KILN} gen ${from}/kernels.kiln --name kernels --db ${from}/tuning.jsonl
          -o ${to} --depfile ${to}/kernels.d
  DEPENDS ${KILN}
  DEPFILE ${to}/kernels.d
  VERBATIM)
# Unoptimised, kernels are about ten times slower and take far more stack.
set_source_files_properties(${to}/kernels.c PROPERTIES COMPILE_OPTIONS -O2)
add_executable(app main.c ${to}/kernels.h ${to}/kernels.c)
target_include_directories(app PRIVATE ${to})
target_link_libraries(app m)
