# Links the program with the static libraries of toolchain.cmake, and describes its archive and .deb.

set(gathered ${DIST_TARGET}/libraries)

target_sources(perdure PRIVATE packaging/self_contained.cpp)
set_source_files_properties(packaging/self_contained.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
add_library(perdure_time_zones STATIC)
perdure_expose(perdure_time_zones packaging)
perdure_embed(perdure_time_zones ${gathered}/usr/share/zoneinfo packaging/time_zones.hpp
  find_time_zone)
target_link_libraries(perdure PRIVATE perdure_time_zones)

# A static library does not name those that it needs.
find_package(ICU REQUIRED COMPONENTS data)
find_package(OpenSSL REQUIRED)
target_link_libraries(CURL::libcurl INTERFACE OpenSSL::SSL)
target_link_libraries(ICU::uc INTERFACE ICU::data ${CMAKE_DL_LIBS})
target_link_libraries(LibArchive::LibArchive INTERFACE PkgConfig::zstd)
# These drop libarchive's other formats, which would need five more libraries, and the libatomic that
# Abseil names and does not use.
target_link_options(perdure PRIVATE LINKER:--gc-sections,--as-needed)

install(FILES ${gathered}/third-party-notices.txt DESTINATION ${CMAKE_INSTALL_DOCDIR}
  COMPONENT program)

set(CPACK_GENERATOR TGZ DEB)
set(CPACK_INSTALL_CMAKE_PROJECTS ${PROJECT_BINARY_DIR} perdure program /)
set(CPACK_PACKAGE_FILE_NAME perdure-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "The command line and the server.")
set(CPACK_DEBIAN_PACKAGE_SECTION utils)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libc6 (>= 2.28)")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "ca-certificates, git, tzdata")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS bubblewrap)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  set(CPACK_DEBIAN_PACKAGE_ARCHITECTURE arm64)
else()
  set(CPACK_DEBIAN_PACKAGE_ARCHITECTURE amd64)
endif()
