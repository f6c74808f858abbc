# Under PERDURE_FUZZ each target is a fuzzer. Otherwise it is a test that replays its seeds.

add_library(fuzz_libfuzzer OBJECT libfuzzer.cpp)
add_library(fuzz_replay OBJECT replay.cpp)
add_library(fuzz_log_lines OBJECT log_lines.cpp)
target_link_libraries(fuzz_libfuzzer PRIVATE perdure_support_os)
target_link_libraries(fuzz_replay PRIVATE perdure_support_os)
target_link_libraries(fuzz_log_lines PUBLIC perdure_checkpoints_bundle perdure_checkpoints_lmdb)

# Further arguments are what the target links.
function(perdure_fuzz name)
  add_executable(fuzz_${name} ${name}.cpp)
  target_link_libraries(fuzz_${name} PRIVATE ${ARGN})
  if(PERDURE_FUZZ)
    target_link_libraries(fuzz_${name} PRIVATE fuzz_libfuzzer -fsanitize=fuzzer)
  else()
    target_link_libraries(fuzz_${name} PRIVATE fuzz_replay)
    add_test(NAME fuzz_${name} COMMAND fuzz_${name} ${CMAKE_CURRENT_SOURCE_DIR}/seeds/${name})
  endif()
endfunction()

perdure_fuzz(bundles fuzz_log_lines)
target_sources(fuzz_bundles PRIVATE bundle_builder.cpp)
perdure_fuzz(events fuzz_log_lines)
perdure_fuzz(schemas perdure_tools_schema)
perdure_fuzz(sse perdure_models)
perdure_fuzz(templates perdure_state)
perdure_fuzz(transcripts perdure_sessions)
