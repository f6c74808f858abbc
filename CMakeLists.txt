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
  pkg_check_modules(libpq QUIET libpq)
endif()
option(PERDURE_POSTGRES "Build the PostgreSQL store" ${libpq_FOUND})

perdure_find_dependencies(complaint)
if(complaint)
  message(FATAL_ERROR "${complaint}")
endif()

# A layer may use only those above it.
perdure_layer(support
  PUBLIC fmt::fmt
  PRIVATE Boost::json CURL::libcurl ICU::uc OpenSSL::Crypto PkgConfig::pcre2 PkgConfig::xxhash
          spdlog::spdlog perdure_stemmer)
set_source_files_properties(support/version.cpp
  PROPERTIES COMPILE_DEFINITIONS PERDURE_VERSION="${PROJECT_VERSION}")
perdure_layer(state)
set(storage LibArchive::LibArchive PkgConfig::lmdb PkgConfig::zstd)
if(PERDURE_POSTGRES)
  perdure_layer(checkpoints EXCLUDE "no_postgres.cpp" PRIVATE ${storage} PkgConfig::libpq)
else()
  perdure_layer(checkpoints EXCLUDE "postgres_[^/]*" PRIVATE ${storage})
endif()
perdure_layer(tools)
perdure_layer(runtime/agent PRIVATE tomlplusplus::tomlplusplus)
perdure_layer(runtime/context)
perdure_layer(runtime/models)
perdure_layer(runtime/memory)
perdure_layer(runtime/loop)
perdure_layer(runtime/operations)

# The public library and the server are two shells over the operations, and neither uses the other.
file(GLOB library_sources CONFIGURE_DEPENDS runtime/library/*.cpp)
add_library(perdure_library STATIC ${library_sources})
add_library(perdure::perdure ALIAS perdure_library)
perdure_expose(perdure_library runtime/library)
target_link_libraries(perdure_library PRIVATE perdure_operations)
target_include_directories(perdure_library PRIVATE include)
target_compile_features(perdure_library PUBLIC cxx_std_20)
set_target_properties(perdure_library PROPERTIES EXPORT_NAME perdure OUTPUT_NAME perdure
  INTERFACE_INCLUDE_DIRECTORIES $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
set(library_targets perdure_library ${perdure_layers})

if(PERDURE_PROGRAM)
  perdure_layer(runtime/server PRIVATE Boost::headers)
  perdure_embed(perdure_server runtime/server/assets)

  file(GLOB cli_sources CONFIGURE_DEPENDS runtime/cli/*.cpp)
  add_executable(perdure ${cli_sources})
  perdure_expose(perdure runtime/cli)
  target_link_libraries(perdure PRIVATE perdure_server CLI11::CLI11)
  target_compile_definitions(perdure PRIVATE PERDURE_VERSION="${PROJECT_VERSION}")
endif()

if(PERDURE_INSTALL)
  include(cmake/Install.cmake)
endif()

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
