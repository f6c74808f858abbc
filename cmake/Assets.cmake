# Puts the files of `folder` into `target`, where the function `finder` gives them by their
# paths in it. `header` declares that function.
function(perdure_embed target folder header finder)
  cmake_path(ABSOLUTE_PATH folder)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS ${folder}/*)
  set(source ${PROJECT_BINARY_DIR}/${finder}.cpp)
  add_custom_command(OUTPUT ${source} DEPENDS ${files} ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
    COMMAND ${CMAKE_COMMAND} -D folder=${folder} -D source=${source} -D header=${header}
            -D finder=${finder} -P ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
    VERBATIM)
  target_sources(${target} PRIVATE ${source})
  # The linter reads every source, so it builds this target first.
  if(NOT TARGET perdure_generated)
    add_custom_target(perdure_generated)
  endif()
  add_custom_target(perdure_generate_${finder} DEPENDS ${source})
  add_dependencies(${target} perdure_generate_${finder})
  add_dependencies(perdure_generated perdure_generate_${finder})
endfunction()

if(CMAKE_SCRIPT_MODE_FILE)
  set(text "#include \"${header}\"\n")
  string(APPEND text "std::optional<std::string_view> perdure::${finder}(std::string_view name) {\n")
  file(GLOB_RECURSE names RELATIVE ${folder} ${folder}/*)
  foreach(name IN LISTS names)
    file(READ ${folder}/${name} hex HEX)
    file(SIZE ${folder}/${name} size)
    string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "${hex}")
    string(APPEND text "if (name == \"${name}\") return std::string_view(\"${bytes}\", ${size});\n")
  endforeach()
  file(WRITE ${source} "${text}return {};\n}\n")
endif()
