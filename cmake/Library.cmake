# libvarve, shared and static. `varve_internal` is the same code with nothing hidden, for tests.

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
set(VARVE_PACKAGES libzstd liblz4 snappy zlib libdeflate libbrotlienc libbrotlidec jansson)
pkg_check_modules(LIBRARIES REQUIRED IMPORTED_TARGET ${VARVE_PACKAGES})
pkg_check_modules(XXHASH REQUIRED libxxhash)
# Only their headers: the store loads these when it first meets a remote location.
pkg_check_modules(NETWORK REQUIRED libcurl libcrypto expat)
set(VARVE_LINKED PkgConfig::LIBRARIES Threads::Threads m ${CMAKE_DL_LIBS})

set(layers base column store parquet avro iceberg table scan write feed delta rollup maintain text
           ingest import migrate rest api)
list(TRANSFORM layers PREPEND src/)
varve_sources(library_sources ${layers})

# Neither errno nor traps are read, and heeding them keeps sqrt and floor from being vectorised.
set_source_files_properties(src/column/expression/evaluate.c PROPERTIES
                            COMPILE_OPTIONS "-fno-math-errno;-fno-trapping-math")

add_library(varve_objects OBJECT ${library_sources})
target_include_directories(varve_objects PUBLIC include src ${XXHASH_INCLUDE_DIRS} ${NETWORK_INCLUDE_DIRS})
target_link_libraries(varve_objects PUBLIC ${VARVE_LINKED})

add_library(varve_internal STATIC EXCLUDE_FROM_ALL)
target_link_libraries(varve_internal PUBLIC varve_objects)

add_library(varve SHARED $<TARGET_OBJECTS:varve_objects>)
target_include_directories(varve PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(varve PRIVATE ${VARVE_LINKED})
set_target_properties(varve PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)

# An archive ignores visibility, so join the objects and make their hidden symbols local.
set(joined ${PROJECT_BINARY_DIR}/varve_joined.o)
add_custom_command(
    OUTPUT ${joined}
    COMMAND ${CMAKE_LINKER} -r -o ${joined} $<TARGET_OBJECTS:varve_objects>
    COMMAND ${CMAKE_OBJCOPY} --localize-hidden ${joined}
    DEPENDS varve_objects $<TARGET_OBJECTS:varve_objects>
    COMMAND_EXPAND_LISTS)
add_library(varve_static STATIC ${joined})
target_include_directories(varve_static PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(varve_static PRIVATE $<BUILD_INTERFACE:${VARVE_LINKED}>)
set_target_properties(varve_static PROPERTIES OUTPUT_NAME varve LINKER_LANGUAGE C)
