# The service, and the adapters over it.

perdure_layer(runtime/service/types USES runtime/host)
perdure_layer(runtime/service/views USES runtime/service/types)
perdure_layer(runtime/service/transfer USES runtime/service/views checkpoints/bundle)
perdure_layer(runtime/service/upkeep USES runtime/service/views)
perdure_layer(runtime/service USES runtime/service/transfer runtime/service/upkeep)
perdure_layer(runtime/service/outside USES runtime/service)
perdure_layer(runtime/service/chat USES runtime/service)

# The public library and the server are two adapters over the service, and neither uses the other.
file(GLOB library_sources CONFIGURE_DEPENDS runtime/library/*.cpp)
add_library(perdure_library STATIC ${library_sources})
add_library(perdure::perdure ALIAS perdure_library)
perdure_expose(perdure_library runtime/library)
target_link_libraries(perdure_library PRIVATE perdure_service)
target_include_directories(perdure_library PRIVATE include)
target_compile_features(perdure_library PUBLIC cxx_std_20)
set_target_properties(perdure_library PROPERTIES EXPORT_NAME perdure OUTPUT_NAME perdure
  INTERFACE_INCLUDE_DIRECTORIES $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
set(library_targets perdure_library ${perdure_layers})

if(PERDURE_PROGRAM)
  perdure_layer(runtime/server/http USES support/net LINKS Boost::headers)
  perdure_layer(runtime/server/telemetry USES runtime/service)
  perdure_layer(runtime/server/inspector USES runtime/server/http)
  perdure_layer(runtime/server/rest
    USES runtime/service runtime/server/http runtime/server/telemetry)
  perdure_layer(runtime/server/streams
    USES runtime/server/rest runtime/service/chat runtime/service/outside)
  perdure_layer(runtime/server/openai USES runtime/server/rest runtime/service/chat)
  perdure_layer(runtime/server USES runtime/server/openai runtime/server/streams runtime/server/inspector)
  perdure_embed(perdure_server_inspector runtime/server/inspector/assets
    runtime/server/inspector/assets.hpp find_asset)

  file(GLOB cli_sources CONFIGURE_DEPENDS runtime/cli/*.cpp)
  add_executable(perdure ${cli_sources})
  perdure_expose(perdure runtime/cli)
  target_link_libraries(perdure PRIVATE perdure_server CLI11::CLI11)
  target_compile_definitions(perdure PRIVATE PERDURE_VERSION="${PROJECT_VERSION}")
endif()
