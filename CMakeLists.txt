cmake_minimum_required(VERSION 3.22)

file(STRINGS include/varve/common.h version_line REGEX "define VARVE_VERSION ")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
project(Varve VERSION ${version} LANGUAGES C)

option(VARVE_SQL "Build libvarve_sql, which needs DuckDB" ON)
option(VARVE_STREAM "Build libvarve_stream, which needs the header of librdkafka" ON)
option(VARVE_TESTS "Build the tests" OFF)
option(VARVE_FUZZ "Build the fuzz targets, which need clang" OFF)
option(VARVE_WERROR "Treat warnings as errors" OFF)
set(VARVE_SANITIZE "" CACHE STRING "The value of -fsanitize, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

add_compile_definitions(_GNU_SOURCE _FILE_OFFSET_BITS=64)
add_compile_options(-Wall -Wextra -Wshadow -Wvla -Wformat=2 -Wstrict-prototypes
                    -Wmissing-prototypes -Wno-missing-field-initializers)
if(VARVE_WERROR)
    add_compile_options(-Werror)
endif()
if(VARVE_SANITIZE)
    add_compile_options(-fsanitize=${VARVE_SANITIZE} -fno-sanitize-recover=all
                        -fno-omit-frame-pointer)
    add_link_options(-fsanitize=${VARVE_SANITIZE})
endif()

# Every C file in and under the given folders.
function(varve_sources out)
    list(TRANSFORM ARGN APPEND "/*.c" OUTPUT_VARIABLE patterns)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${patterns})
    set(${out} ${sources} PARENT_SCOPE)
endfunction()

include(cmake/Library.cmake)
include(cmake/Sql.cmake)
include(cmake/Stream.cmake)
include(cmake/Command.cmake)
include(cmake/Python.cmake)
include(cmake/Install.cmake)
if(VARVE_TESTS)
    include(cmake/Tests.cmake)
endif()
if(VARVE_FUZZ)
    include(cmake/Fuzz.cmake)
endif()
