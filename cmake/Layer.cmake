# Lets `target` and its users include "<folder>/x.hpp". The source root is on no include path: each
# header is reached through a link, so including one that a target may not use does not compile.
function(perdure_expose target folder)
  set(root ${PROJECT_BINARY_DIR}/layers/${target})
  file(REMOVE_RECURSE ${root})
  file(MAKE_DIRECTORY ${root}/${folder})
  file(GLOB headers CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ${folder}/*.hpp)
  foreach(header IN LISTS headers)
    file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${header} ${root}/${header} SYMBOLIC)
  endforeach()
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${root}>)
endfunction()

# Gives the target of each folder: runtime/service/views is perdure_service_views.
function(perdure_targets_of result)
  list(TRANSFORM ARGN REPLACE "^runtime/" "" OUTPUT_VARIABLE names)
  list(TRANSFORM names REPLACE "/" "_")
  list(TRANSFORM names PREPEND perdure_)
  set(${result} ${names} PARENT_SCOPE)
endfunction()

# Builds the files of `folder`, without its subfolders, as a library. It can include the folders
# after USES, and those that they use. LINKS names other people's libraries, which stay private.
# SOURCES takes the place of the folder's own.
function(perdure_layer folder)
  cmake_parse_arguments(PARSE_ARGV 1 layer "" "" "USES;LINKS;SOURCES")
  if(NOT layer_SOURCES)
    file(GLOB layer_SOURCES CONFIGURE_DEPENDS ${folder}/*.cpp)
  endif()
  perdure_targets_of(target ${folder})
  perdure_targets_of(used ${layer_USES})
  add_library(${target} STATIC ${layer_SOURCES})
  perdure_expose(${target} ${folder})
  target_link_libraries(${target} PUBLIC ${used} PRIVATE ${layer_LINKS})
  set(perdure_layers ${perdure_layers} ${target} PARENT_SCOPE)
endfunction()
