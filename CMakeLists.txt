cmake_minimum_required(VERSION 3.22)
project(perdure VERSION 0.1.0 LANGUAGES CXX)

option(PERDURE_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(PERDURE_PROGRAM "Build the perdure program, and not only the library" ${PROJECT_IS_TOP_LEVEL})
option(PERDURE_INSTALL "Have cmake --install and CPack include Perdure" ${PROJECT_IS_TOP_LEVEL})
option(PERDURE_FUZZ "Build the fuzzers; the fuzz preset has the flags for them" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

# The files of a target are compiled together, since most of a small file's time goes on the headers
# and templates that it shares with the others. So their private names must differ.
if(NOT DEFINED CMAKE_UNITY_BUILD)
  set(CMAKE_UNITY_BUILD ON)
endif()
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
# GCC takes those files for headers, whose private types it warns of.
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
if(CMAKE_UNITY_BUILD)
  # A unit includes them by absolute paths, which __FILE__ would show to users and to ccache.
  add_compile_options(-fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=)
endif()

find_program(CCACHE ccache)
if(CCACHE AND PROJECT_IS_TOP_LEVEL)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
endif()

# Designated initializers leave out the members that keep their defaults.
add_compile_options(-Wall -Wextra -Wconversion -Wno-sign-conversion -Wshadow
                    -Wno-missing-field-initializers)
add_compile_definitions(_GLIBCXX_ASSERTIONS)

include(cmake/Assets.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Layer.cmake)

find_package(PkgConfig QUIET)
if(PKG_CONFIG_FOUND)
  pkg_check_modules(any_libpq QUIET libpq)
endif()
option(PERDURE_POSTGRES "Build the PostgreSQL store" ${any_libpq_FOUND})

perdure_find_dependencies(complaint)
if(complaint)
  message(FATAL_ERROR "${complaint}")
endif()

# Each folder is a library, with the list of the folders that it may use.
perdure_layer(support
  LINKS Boost::json ICU::uc OpenSSL::Crypto PkgConfig::pcre2 PkgConfig::xxhash perdure_stemmer)
target_link_libraries(perdure_support PUBLIC fmt::fmt)
set_source_files_properties(support/version.cpp
  PROPERTIES COMPILE_DEFINITIONS PERDURE_VERSION="${PROJECT_VERSION}")
perdure_layer(support/os USES support LINKS Boost::headers)
perdure_layer(support/net USES support/os LINKS CURL::libcurl)
perdure_layer(state/definition USES support)
perdure_layer(state USES state/definition)

include(checkpoints/layers.cmake)

perdure_layer(tools USES state support/net)
perdure_layer(tools/schema USES state/definition support/net)
perdure_layer(tools/builtin USES tools)
perdure_layer(tools/mcp USES tools tools/schema)

perdure_layer(runtime/context/words USES checkpoints)
perdure_layer(runtime/context USES runtime/context/words tools)
perdure_layer(runtime/models/protocols USES runtime/context tools/schema)
perdure_layer(runtime/models USES runtime/models/protocols LINKS PkgConfig::pcre2)
perdure_embed(perdure_models runtime/models/table runtime/models/model_table.hpp find_table_file)
perdure_layer(runtime/agent USES runtime/models tools/builtin tools/mcp
  LINKS PkgConfig::absl_time PkgConfig::yaml tomlplusplus::tomlplusplus)
perdure_layer(runtime/memory USES runtime/models checkpoints/workspace)
perdure_layer(runtime/loop USES runtime/memory)
perdure_layer(runtime/transcripts USES runtime/models)
perdure_layer(runtime/sessions
  USES runtime/agent runtime/loop runtime/transcripts checkpoints/lmdb checkpoints/postgres)
perdure_layer(runtime/host USES runtime/sessions)

include(runtime/service/layers.cmake)

if(PERDURE_INSTALL)
  include(cmake/Install.cmake)
endif()

# Tests are compiled one by one, so that editing one is quick.
set(CMAKE_UNITY_BUILD OFF)
if(PERDURE_TESTS)
  enable_testing()
  add_subdirectory(tests/unit)
  add_subdirectory(tests/simulation)
  add_subdirectory(tests/library)
  add_subdirectory(examples/cpp)
  add_subdirectory(bench)
endif()
if(PERDURE_TESTS OR PERDURE_FUZZ)
  add_subdirectory(tests/fuzz)
endif()
