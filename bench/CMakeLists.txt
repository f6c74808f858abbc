# The programs that `./dev bench` runs. They land beside the perdure binary.
if(NOT PERDURE_PROGRAM)
  return()
endif()

add_custom_target(bench_programs)
add_dependencies(bench_programs perdure)

function(bench_program name source)
  add_executable(${name} EXCLUDE_FROM_ALL ${source})
  target_link_libraries(${name} PRIVATE ${ARGN})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  add_dependencies(bench_programs ${name})
endfunction()

bench_program(bench_perdure players/on_perdure.cpp perdure::perdure perdure_support_net)
bench_program(bench_operations players/operations.cpp perdure::perdure perdure_support_net)
bench_program(bench_lmdb players/on_lmdb.cpp perdure_support_net perdure_lmdb)
bench_program(bench_fill peers/fill_store.cpp perdure_service)
bench_program(bench_slow_disk peers/slow_disk.cpp perdure_support)
