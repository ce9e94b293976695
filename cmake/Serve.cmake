# libvarve_serve. `varve_serve_objects` is the same code with nothing hidden, for tests.

if(NOT VARVE_SERVE OR NOT VARVE_STREAM OR NOT VARVE_SQL)
    return()
endif()

pkg_check_modules(SERVE_LIBRARIES REQUIRED IMPORTED_TARGET libmicrohttpd>=0.9.73 gnutls>=3.6.13
                  libprotobuf-c libpcre2-8>=10.30)
find_program(PROTOC_C protoc-c REQUIRED)

set(proto_folder ${PROJECT_SOURCE_DIR}/src/serve/metrics)
set(generated ${PROJECT_BINARY_DIR}/generated/serve)
file(MAKE_DIRECTORY ${generated})
foreach(name otlp prometheus)
    add_custom_command(
        OUTPUT ${generated}/${name}.pb-c.c ${generated}/${name}.pb-c.h
        COMMAND ${PROTOC_C} --proto_path=${proto_folder} --c_out=${generated} ${name}.proto
        DEPENDS ${proto_folder}/${name}.proto)
    list(APPEND proto_sources ${generated}/${name}.pb-c.c)
endforeach()
set_source_files_properties(${proto_sources} PROPERTIES COMPILE_OPTIONS -Wno-missing-braces)

# The explorer's files become arrays in the library.
set(get_uplot ${PROJECT_SOURCE_DIR}/scripts/get-uplot)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${get_uplot})
execute_process(COMMAND ${get_uplot} ${VARVE_DEPS}/uplot COMMAND_ERROR_IS_FATAL ANY)
file(GLOB page_files CONFIGURE_DEPENDS web/*.html web/*.css web/*.js web/*.svg)
list(APPEND page_files ${VARVE_DEPS}/uplot/uplot.js ${VARVE_DEPS}/uplot/uplot.css)
set(page_source ${PROJECT_BINARY_DIR}/generated/page_files.c)
add_custom_command(OUTPUT ${page_source} DEPENDS ${page_files} cmake/Embed.cmake VERBATIM
                   COMMAND ${CMAKE_COMMAND} "-DFILES=${page_files}" -DOUTPUT=${page_source}
                           -P ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake)

varve_sources(serve_sources src/serve)
add_library(varve_serve_objects OBJECT ${serve_sources} ${proto_sources} ${page_source}
            src/stream/registry.c)
target_include_directories(varve_serve_objects PUBLIC include src ${generated} ${XXHASH_INCLUDE_DIRS})
target_link_libraries(varve_serve_objects PUBLIC ${VARVE_LINKED} PkgConfig::SERVE_LIBRARIES)

add_library(varve_serve SHARED)
target_link_libraries(varve_serve PUBLIC varve
                      PRIVATE varve_sql varve_stream varve_serve_objects varve_stream_helpers)

set(serve_exports ${PROJECT_SOURCE_DIR}/src/serve/exports.map)
target_link_options(varve_serve PRIVATE
                    LINKER:--version-script=${serve_exports},--gc-sections,--as-needed)
set_target_properties(varve_serve PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0
                      LINK_DEPENDS ${serve_exports})
