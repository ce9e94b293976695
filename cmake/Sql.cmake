# libvarve_sql, on an installed DuckDB 2.0 or else on one unpacked into VARVE_DEPS.

if(NOT VARVE_SQL)
    return()
endif()

if(DEFINED ENV{VARVE_DEPS})
    set(default_deps $ENV{VARVE_DEPS})
else()
    set(default_deps ${PROJECT_BINARY_DIR}/deps)
endif()
set(VARVE_DEPS ${default_deps} CACHE PATH "Where to unpack what the system lacks")

# Releases before 2.0 have a library of the same name, but not this header.
find_path(DUCKDB_INCLUDE_DIR duckdb_v2.h)
if(DUCKDB_INCLUDE_DIR)
    find_library(DUCKDB_LIBRARY duckdb HINTS ${DUCKDB_INCLUDE_DIR}/../lib ${DUCKDB_INCLUDE_DIR})
endif()

if(DUCKDB_INCLUDE_DIR AND DUCKDB_LIBRARY)
    set(VARVE_DUCKDB_UNPACKED OFF)
    set(VARVE_DUCKDB_INCLUDE_DIR ${DUCKDB_INCLUDE_DIR})
    set(VARVE_DUCKDB_LIBRARY ${DUCKDB_LIBRARY})
else()
    set(VARVE_DUCKDB_UNPACKED ON)
    set(VARVE_DUCKDB_INCLUDE_DIR ${VARVE_DEPS}/duckdb)
    set(VARVE_DUCKDB_LIBRARY ${VARVE_DEPS}/duckdb/libduckdb.so)
    execute_process(COMMAND ${PROJECT_SOURCE_DIR}/scripts/get-duckdb ${VARVE_DEPS}/duckdb
                    COMMAND_ERROR_IS_FATAL ANY)
endif()

varve_sources(sql_sources src/sql)
add_library(varve_sql_objects OBJECT ${sql_sources})
target_include_directories(varve_sql_objects PRIVATE include src ${XXHASH_INCLUDE_DIRS})
target_include_directories(varve_sql_objects SYSTEM PRIVATE ${VARVE_DUCKDB_INCLUDE_DIR})
target_link_libraries(varve_sql_objects PUBLIC ${VARVE_DUCKDB_LIBRARY} ${VARVE_LINKED})

# libvarve hides its helpers, so this library takes its own copy of those it uses.
add_library(varve_sql SHARED
            "$<FILTER:$<TARGET_OBJECTS:varve_objects>,INCLUDE,/src/(base/|column/|scan/aggregate/measure)>")
target_link_libraries(varve_sql PUBLIC varve PRIVATE varve_sql_objects)

set(sql_exports ${PROJECT_SOURCE_DIR}/src/sql/exports.map)
target_link_options(varve_sql PRIVATE
                    LINKER:--version-script=${sql_exports},--gc-sections,--as-needed)
set_target_properties(varve_sql PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0
                      LINK_DEPENDS ${sql_exports})
