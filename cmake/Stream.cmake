# libvarve_stream. `varve_stream_objects` is the same code with nothing hidden, for tests.

if(NOT VARVE_STREAM)
    return()
endif()

# Only their headers: a source loads its library when it is first used.
pkg_check_modules(RDKAFKA REQUIRED IMPORTED_TARGET rdkafka)
pkg_check_modules(MOSQUITTO REQUIRED libmosquitto>=2.0)

varve_sources(stream_sources src/stream)
add_library(varve_stream_objects OBJECT ${stream_sources})
target_include_directories(varve_stream_objects PUBLIC include src ${XXHASH_INCLUDE_DIRS}
                           ${RDKAFKA_INCLUDE_DIRS} ${MOSQUITTO_INCLUDE_DIRS})
target_link_libraries(varve_stream_objects PUBLIC ${VARVE_LINKED})

# libvarve hides its helpers, so this library takes its own copy of those it uses. Out of an
# archive, the linker takes no others.
add_library(varve_stream_helpers STATIC EXCLUDE_FROM_ALL
            "$<FILTER:$<TARGET_OBJECTS:varve_objects>,INCLUDE,/src/(base|store|column|parquet|text)/|/catalog/name[.]>")
set_target_properties(varve_stream_helpers PROPERTIES LINKER_LANGUAGE C)

add_library(varve_stream SHARED)
target_link_libraries(varve_stream PUBLIC varve PRIVATE varve_stream_objects varve_stream_helpers)

set(stream_exports ${PROJECT_SOURCE_DIR}/src/stream/exports.map)
target_link_options(varve_stream PRIVATE
                    LINKER:--version-script=${stream_exports},--gc-sections,--as-needed)
set_target_properties(varve_stream PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0
                      LINK_DEPENDS ${stream_exports})
