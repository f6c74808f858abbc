# Puts the files of `folder` into `target`, where find_asset() gives them by name.
function(perdure_embed target folder)
  file(GLOB files CONFIGURE_DEPENDS ${folder}/*)
  set(source ${PROJECT_BINARY_DIR}/assets.cpp)
  add_custom_command(OUTPUT ${source} DEPENDS ${files} ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
    COMMAND ${CMAKE_COMMAND} -D "files=${files}" -D source=${source}
            -P ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
    VERBATIM)
  target_sources(${target} PRIVATE ${source})
endfunction()

if(CMAKE_SCRIPT_MODE_FILE)
  set(text "#include \"runtime/server/inspector/assets.hpp\"\n")
  string(APPEND text "std::optional<std::string_view> perdure::find_asset(std::string_view name) {\n")
  foreach(file IN LISTS files)
    cmake_path(GET file FILENAME name)
    file(READ ${file} hex HEX)
    file(SIZE ${file} size)
    string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "${hex}")
    string(APPEND text "if (name == \"${name}\") return std::string_view(\"${bytes}\", ${size});\n")
  endforeach()
  file(WRITE ${source} "${text}return {};\n}\n")
endif()
