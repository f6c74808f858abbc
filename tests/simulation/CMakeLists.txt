find_package(Catch2 CONFIG REQUIRED)

add_library(perdure_simulator OBJECT
  agenda.cpp call_referee.cpp chronicle.cpp machine.cpp model_server.cpp process.cpp referee.cpp
  request_referee.cpp seams.cpp simulation.cpp travels.cpp workspace_files.cpp
  ../unit/memory_store.cpp ../unit/request_checks.cpp)
target_include_directories(perdure_simulator PUBLIC ../unit)
target_link_libraries(perdure_simulator PUBLIC perdure_service perdure_service_chat PkgConfig::zstd)
# The linker meets the definitions in seams.cpp before the libraries' own, and keeps the first.
target_link_options(perdure_simulator PUBLIC LINKER:--allow-multiple-definition)

add_executable(perdure_simulation main.cpp random_agent.cpp random_script.cpp schedule.cpp)
target_link_libraries(perdure_simulation PRIVATE perdure_simulator)
add_test(NAME simulation COMMAND perdure_simulation --count 3000)

add_executable(perdure_stories recovery_test.cpp travel_test.cpp)
target_compile_options(perdure_stories PRIVATE -O0)
target_compile_definitions(perdure_stories PRIVATE PERDURE_CATCH_VERSION=${Catch2_VERSION_MAJOR})
target_link_libraries(perdure_stories PRIVATE perdure_simulator Catch2::Catch2WithMain)
add_test(NAME stories COMMAND perdure_stories)
