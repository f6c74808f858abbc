find_package(Catch2 CONFIG REQUIRED)

file(GLOB simulator_sources CONFIGURE_DEPENDS clients/*.cpp referees/*.cpp world/*.cpp)
add_library(perdure_simulator OBJECT ${simulator_sources} cluster.cpp simulation.cpp travels.cpp
  ../unit/memory_store.cpp ../unit/request_checks.cpp)
target_include_directories(perdure_simulator PUBLIC . ../unit)
target_link_libraries(perdure_simulator PUBLIC perdure_server PkgConfig::zstd)
# The linker meets the definitions in seams.cpp before the libraries' own, and keeps the first.
target_link_options(perdure_simulator PUBLIC LINKER:--allow-multiple-definition)
# The library's definitions are compiled apart from their callers, which would inline them.
set(replaced checkpoints/packing checkpoints/workspace/manifest runtime/host/local_tools
  runtime/server/http/server support/hash support/net/http support/os/event_loop support/os/pool
  support/time)
list(TRANSFORM replaced REPLACE ".+" "${PROJECT_SOURCE_DIR}/\\0.cpp")
set_source_files_properties(${replaced} DIRECTORY ${PROJECT_SOURCE_DIR}
  PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

file(GLOB schedule_sources CONFIGURE_DEPENDS schedules/*.cpp)
add_executable(perdure_simulation main.cpp ${schedule_sources})
target_link_libraries(perdure_simulation PRIVATE perdure_simulator)
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  add_test(NAME simulation COMMAND perdure_simulation --count 600)
else()
  add_test(NAME simulation COMMAND perdure_simulation --count 3600)
  add_test(NAME safeguards
    COMMAND python3 ${CMAKE_CURRENT_SOURCE_DIR}/break_safeguards.py --build ${PROJECT_BINARY_DIR})
endif()

file(GLOB story_sources CONFIGURE_DEPENDS stories/*.cpp)
add_executable(perdure_stories ${story_sources})
target_compile_options(perdure_stories PRIVATE -O0)
target_compile_definitions(perdure_stories PRIVATE PERDURE_CATCH_VERSION=${Catch2_VERSION_MAJOR})
target_link_libraries(perdure_stories PRIVATE perdure_simulator Catch2::Catch2WithMain)
add_test(NAME stories COMMAND perdure_stories)
