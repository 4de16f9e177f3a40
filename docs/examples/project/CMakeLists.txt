cmake_minimum_required(VERSION 3.20)
project(app C)

find_program(KILN kiln REQUIRED)
set(from ${CMAKE_CURRENT_SOURCE_DIR})
set(to ${CMAKE_CURRENT_BINARY_DIR})
add_custom_command(
  OUTPUT ${to}/kernels.h ${to}/kernels.c
  COMMAND ${KILN} gen ${from}/kernels.kiln --name kernels --db ${from}/tuning.jsonl
          -o ${to} --depfile ${to}/kernels.d
  DEPENDS ${KILN}
  DEPFILE ${to}/kernels.d
  VERBATIM)
add_executable(app main.c ${to}/kernels.c)
target_include_directories(app PRIVATE ${to})
target_link_libraries(app m)
