# libvarve_serve. `varve_serve_objects` is the same code with nothing hidden, for tests.

if(NOT VARVE_SERVE OR NOT VARVE_STREAM)
    return()
endif()

pkg_check_modules(SERVE_LIBRARIES REQUIRED IMPORTED_TARGET libmicrohttpd>=0.9.73 gnutls>=3.6.13)

varve_sources(serve_sources src/serve)
add_library(varve_serve_objects OBJECT ${serve_sources} src/stream/registry.c)
target_include_directories(varve_serve_objects PUBLIC include src ${XXHASH_INCLUDE_DIRS})
target_link_libraries(varve_serve_objects PUBLIC ${VARVE_LINKED} PkgConfig::SERVE_LIBRARIES)

add_library(varve_serve SHARED)
target_link_libraries(varve_serve PUBLIC varve
                      PRIVATE varve_stream varve_serve_objects varve_stream_helpers)

set(serve_exports ${PROJECT_SOURCE_DIR}/src/serve/exports.map)
target_link_options(varve_serve PRIVATE
                    LINKER:--version-script=${serve_exports},--gc-sections,--as-needed)
set_target_properties(varve_serve PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0
                      LINK_DEPENDS ${serve_exports})
