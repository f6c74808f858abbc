# The components are `program`, `library`, and `wheel` for a pip that builds from the source. CPack
# packs the program of a self-contained build, and the library of any other.

if(SKBUILD)
  install(TARGETS perdure DESTINATION perdure_binary COMPONENT wheel)
  return()
endif()

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

if(PERDURE_PROGRAM)
  install(TARGETS perdure COMPONENT program)
  install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR} RENAME copyright COMPONENT program)
  install(DIRECTORY docs/ DESTINATION ${CMAKE_INSTALL_DOCDIR} COMPONENT program)
endif()

set(config ${CMAKE_INSTALL_LIBDIR}/cmake/perdure)
install(TARGETS ${library_targets} EXPORT perdure-targets
  ARCHIVE DESTINATION ${CMAKE_INSTALL_LIBDIR}/perdure COMPONENT library
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/perdure TYPE INCLUDE COMPONENT library)
install(EXPORT perdure-targets NAMESPACE perdure:: DESTINATION ${config} COMPONENT library)
configure_file(cmake/perdure-config.cmake.in package/perdure-config.cmake @ONLY)
write_basic_package_version_file(package/perdure-config-version.cmake
  COMPATIBILITY SameMinorVersion)
install(FILES cmake/Dependencies.cmake ${PROJECT_BINARY_DIR}/package/perdure-config.cmake
              ${PROJECT_BINARY_DIR}/package/perdure-config-version.cmake
  DESTINATION ${config} COMPONENT library)
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/libperdure-dev RENAME copyright
  COMPONENT library)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_PACKAGE_CONTACT "The Perdure authors" CACHE STRING "The maintainer of the packages")
  set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Durable runtime for tool-calling LLM agents")
  set(CPACK_STRIP_FILES ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ
    GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)

  if(DIST_TARGET)
    include(packaging/SelfContained.cmake)
  else()
    set(CPACK_GENERATOR DEB)
    set(CPACK_INSTALL_CMAKE_PROJECTS ${PROJECT_BINARY_DIR} perdure library /)
    set(CPACK_DEBIAN_PACKAGE_NAME libperdure-dev)
    set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "The C++ library, its headers and its CMake package.")
    set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)
    list(JOIN perdure_packages ", " CPACK_DEBIAN_PACKAGE_DEPENDS)
  endif()
  include(CPack)
endif()
