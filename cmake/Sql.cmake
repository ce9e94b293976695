# libvarve_sql, on exactly the DuckDB that scripts/get-duckdb pins, because the API that it uses is
# unstable: an installed one of that version, or else one unpacked into VARVE_DEPS.

if(NOT VARVE_SQL)
    return()
endif()

set(get_duckdb ${PROJECT_SOURCE_DIR}/scripts/get-duckdb)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${get_duckdb})
file(STRINGS ${get_duckdb} pinned_duckdb REGEX "^version=")
string(REPLACE "version=" "v" pinned_duckdb ${pinned_duckdb})

# The header does not tell one release from the next, so the library is asked.
function(varve_installed_duckdb out)
    set(probe ${PROJECT_BINARY_DIR}/duckdb_probe)
    file(WRITE ${probe}/version.c [[
#define DUCKDB_V2_API_ALLOW_UNSTABLE 1
#include <duckdb_v2.h>
#include <stdio.h>

int main(void)
{
    duckdb_v2_str version = {"", 0};

    duckdb_v2_library_version(&version, NULL);
    printf("%.*s", (int)version.len, version.ptr);
    return 0;
}
]])
    try_run(status compiles ${probe} ${probe}/version.c LINK_LIBRARIES ${DUCKDB_LIBRARY}
            CMAKE_FLAGS -DINCLUDE_DIRECTORIES=${DUCKDB_INCLUDE_DIR} RUN_OUTPUT_VARIABLE version)
    if(NOT compiles OR NOT status EQUAL 0)
        set(version "of an unknown version")
    endif()
    set(${out} "${version}" PARENT_SCOPE)
endfunction()

# A wheel holds its own copy, unless DUCKDB_INCLUDE_DIR names another.
if(NOT SKBUILD)
    find_path(DUCKDB_INCLUDE_DIR duckdb_v2.h)
endif()
if(DUCKDB_INCLUDE_DIR)
    find_library(DUCKDB_LIBRARY duckdb HINTS ${DUCKDB_INCLUDE_DIR}/../lib ${DUCKDB_INCLUDE_DIR})
endif()
set(installed_duckdb "")
if(DUCKDB_INCLUDE_DIR AND DUCKDB_LIBRARY)
    varve_installed_duckdb(installed_duckdb)
    if(NOT installed_duckdb STREQUAL pinned_duckdb)
        message(NOTICE "Not using ${DUCKDB_LIBRARY}: it is ${installed_duckdb}, "
                       "and Varve needs ${pinned_duckdb}")
    endif()
endif()

if(installed_duckdb STREQUAL pinned_duckdb)
    set(VARVE_DUCKDB_UNPACKED OFF)
    set(VARVE_DUCKDB_INCLUDE_DIR ${DUCKDB_INCLUDE_DIR})
    set(VARVE_DUCKDB_LIBRARY ${DUCKDB_LIBRARY})
else()
    set(VARVE_DUCKDB_UNPACKED ON)
    set(VARVE_DUCKDB_INCLUDE_DIR ${VARVE_DEPS}/duckdb)
    set(VARVE_DUCKDB_LIBRARY ${VARVE_DEPS}/duckdb/libduckdb.so)
    execute_process(COMMAND ${get_duckdb} ${VARVE_DEPS}/duckdb COMMAND_ERROR_IS_FATAL ANY)
endif()

add_executable(list_functions cmake/list_functions.c)
target_include_directories(list_functions SYSTEM PRIVATE ${VARVE_DUCKDB_INCLUDE_DIR})
target_link_libraries(list_functions PRIVATE ${VARVE_DUCKDB_LIBRARY})
set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
add_custom_command(OUTPUT ${generated}/builtins.inc DEPENDS list_functions
                   COMMAND ${CMAKE_COMMAND} -E env ASAN_OPTIONS=detect_leaks=0
                           TSAN_OPTIONS=report_bugs=0 $<TARGET_FILE:list_functions>
                           ${generated}/builtins.inc)

varve_sources(sql_sources src/sql)
add_library(varve_sql_objects OBJECT ${sql_sources} ${generated}/builtins.inc)
target_include_directories(varve_sql_objects PRIVATE include src ${generated}
                           ${XXHASH_INCLUDE_DIRS})
target_include_directories(varve_sql_objects SYSTEM PRIVATE ${VARVE_DUCKDB_INCLUDE_DIR})
target_link_libraries(varve_sql_objects PUBLIC ${VARVE_DUCKDB_LIBRARY} ${VARVE_LINKED})

# libvarve hides its helpers, so this library takes its own copy of those it uses.
add_library(varve_sql SHARED
            "$<FILTER:$<TARGET_OBJECTS:varve_objects>,INCLUDE,/src/(base/|column/|scan/aggregate/(measure|moments|sketch))>")
target_link_libraries(varve_sql PUBLIC varve PRIVATE varve_sql_objects)

set(sql_exports ${PROJECT_SOURCE_DIR}/src/sql/exports.map)
target_link_options(varve_sql PRIVATE
                    LINKER:--version-script=${sql_exports},--gc-sections,--as-needed)
set_target_properties(varve_sql PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0
                      LINK_DEPENDS ${sql_exports})
