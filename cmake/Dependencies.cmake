# The system libraries. This file is installed too, since a user of the static library links them.

# Notes what is missing: its name, and its package on Debian and Ubuntu.
macro(perdure_require found name package)
  list(APPEND packages ${package})
  if(NOT ${found})
    list(APPEND missing_names "${name}")
    list(APPEND missing_packages ${package})
  endif()
endmacro()

macro(perdure_require_module prefix module package)
  if(PKG_CONFIG_FOUND)
    pkg_check_modules(${prefix} QUIET IMPORTED_TARGET ${module})
  endif()
  perdure_require(${prefix}_FOUND ${module} ${package})
endmacro()

# For one whose makers ship neither a CMake package nor a module of pkg-config.
macro(perdure_require_library name header)
  find_library(PERDURE_LIBRARY_${name} ${name})
  find_path(PERDURE_INCLUDE_${name} ${header})
  set(${name}_FOUND FALSE)
  if(PERDURE_LIBRARY_${name} AND PERDURE_INCLUDE_${name})
    set(${name}_FOUND TRUE)
  endif()
  perdure_require(${name}_FOUND lib${name} lib${name}-dev)
  if(${name}_FOUND AND NOT TARGET perdure_${name})
    add_library(perdure_${name} UNKNOWN IMPORTED)
    set_target_properties(perdure_${name} PROPERTIES IMPORTED_LOCATION ${PERDURE_LIBRARY_${name}}
      INTERFACE_INCLUDE_DIRECTORIES ${PERDURE_INCLUDE_${name}})
  endif()
endmacro()

# Sets `complaint` if this LMDB cannot be used. 0.9.90 was the preview of 1.0.
function(perdure_check_lmdb complaint header)
  file(STRINGS ${header} parts REGEX "^#define[ \t]+MDB_VERSION_(MAJOR|MINOR|PATCH)[ \t]")
  string(REGEX MATCHALL "[0-9]+" parts "${parts}")
  list(JOIN parts . version)
  if(version VERSION_GREATER_EQUAL 0.9.90)
    string(CONCAT text "Perdure cannot use LMDB ${version} (${header}), which has another file "
                       "format and opens no existing store. Install LMDB 0.9.\n")
    set(${complaint} "${text}" PARENT_SCOPE)
  endif()
endfunction()

# Defines their imported targets. Sets `complaint` to a message that names all that are missing or
# cannot work, or to nothing, and perdure_packages to the packages of those that the library links.
function(perdure_find_dependencies complaint)
  foreach(list IN ITEMS packages missing_names missing_packages)
    set(${list} "")
  endforeach()

  find_package(Boost 1.81 CONFIG QUIET COMPONENTS json)
  cmake_host_system_information(RESULT release QUERY DISTRIB_VERSION_CODENAME)
  if(Boost_FOUND)
    set(boost ${Boost_VERSION_MAJOR}.${Boost_VERSION_MINOR})
  elseif(release STREQUAL "bookworm")
    set(boost 1.81) # The unversioned Boost of Debian 12 has no Boost.JSON.
  else()
    set(boost "")
  endif()
  perdure_require(Boost_FOUND "Boost.JSON 1.81" libboost-json${boost}-dev)
  find_package(CURL 7.85 QUIET)
  perdure_require(CURL_FOUND "libcurl 7.85" libcurl4-openssl-dev)
  find_package(fmt 9 CONFIG QUIET)
  perdure_require(fmt_FOUND "fmt 9" libfmt-dev)
  find_package(ICU QUIET COMPONENTS uc)
  perdure_require(ICU_FOUND ICU libicu-dev)
  find_package(LibArchive 3.6 QUIET)
  perdure_require(LibArchive_FOUND "libarchive 3.6" libarchive-dev)
  find_package(OpenSSL 3 QUIET COMPONENTS Crypto)
  perdure_require(OpenSSL_FOUND "OpenSSL 3" libssl-dev)
  find_package(tomlplusplus 3 CONFIG QUIET)
  perdure_require(tomlplusplus_FOUND "toml++ 3" libtomlplusplus-dev)

  perdure_require_library(lmdb lmdb.h)
  perdure_require_library(stemmer libstemmer.h)

  find_package(PkgConfig QUIET)
  perdure_require(PKG_CONFIG_FOUND pkg-config pkg-config)
  perdure_require_module(absl_time absl_time libabsl-dev)
  perdure_require_module(pcre2 libpcre2-8 libpcre2-dev)
  perdure_require_module(xxhash libxxhash libxxhash-dev)
  perdure_require_module(yaml yaml-0.1 libyaml-dev)
  perdure_require_module(zstd libzstd libzstd-dev)
  if(PERDURE_POSTGRES)
    perdure_require_module(libpq libpq>=14 libpq-dev) # For pipelines.
  endif()
  set(perdure_packages ${packages} PARENT_SCOPE)

  if(PERDURE_PROGRAM)
    find_package(CLI11 2 CONFIG QUIET)
    perdure_require(CLI11_FOUND "CLI11 2" libcli11-dev)
  endif()

  set(text "")
  if(lmdb_FOUND)
    perdure_check_lmdb(text ${PERDURE_INCLUDE_lmdb}/lmdb.h)
  endif()
  if(missing_names)
    list(JOIN missing_names ", " names)
    list(JOIN missing_packages " " wanted)
    string(APPEND text "Perdure needs these, in this version or a later one: ${names}. "
                       "On Debian and Ubuntu:\n  sudo apt-get install ${wanted}\n")
  endif()
  set(${complaint} "${text}" PARENT_SCOPE)
endfunction()
