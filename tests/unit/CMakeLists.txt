find_package(Catch2 CONFIG REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(perdure_tests ${sources})
target_include_directories(perdure_tests PRIVATE .)
# Optimizing the assertion macros takes far longer than it saves.
target_compile_options(perdure_tests PRIVATE -O0)
target_compile_definitions(perdure_tests PRIVATE PERDURE_CATCH_VERSION=${Catch2_VERSION_MAJOR})
target_link_libraries(perdure_tests PRIVATE perdure_service perdure_lmdb
                                            Catch2::Catch2WithMain)
add_test(NAME unit COMMAND perdure_tests)
