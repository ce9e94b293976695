# The C tests. Each test_*.c under tests/ is one cmocka program, named after its path:
# tests/unit/base/test_buf.c becomes unit_base_buf. Each bridge_*.c becomes a shared library
# through which the Python tests beside it reach an internal layer.

enable_testing()
pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

varve_sources(support_sources tests/support)
add_library(test_support STATIC ${support_sources})
target_include_directories(test_support PUBLIC tests)
target_link_libraries(test_support PUBLIC varve_internal PkgConfig::CMOCKA)
# cmocka passes every test a state that few need.
target_compile_options(test_support PUBLIC -Wno-unused-parameter)
string(LENGTH "${VARVE_SANITIZE}" is_sanitized)
target_compile_definitions(test_support PUBLIC UNIT_IS_SANITIZED=$<BOOL:${is_sanitized}>)

add_custom_target(c_tests)
file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/tests
     tests/test_*.c)
if(NOT VARVE_SQL)
    list(FILTER test_sources EXCLUDE REGEX "^sql/|^fault/test_sql")
endif()
if(NOT VARVE_STREAM)
    list(FILTER test_sources EXCLUDE REGEX "/stream/")
endif()
foreach(source ${test_sources})
    string(REGEX REPLACE "/test_(.*)\\.c$" "_\\1" name ${source})
    string(REPLACE "/" "_" name ${name})
    add_executable(${name} tests/${source})
    if(source MATCHES "^sql/")
        target_link_libraries(${name} PRIVATE varve_sql)
    elseif(name STREQUAL fault_sql)
        target_link_libraries(${name} PRIVATE varve_sql_objects)
        target_link_options(${name} PRIVATE LINKER:--wrap=json_loadb,--wrap=json_loads)
    elseif(source MATCHES "/stream/")
        target_link_libraries(${name} PRIVATE varve_stream_objects)
    endif()
    target_link_libraries(${name} PRIVATE test_support)
    add_dependencies(c_tests ${name})
    set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY tests)
    if(source MATCHES "^fault/")
        target_link_options(${name} PRIVATE LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc
                            LINKER:--wrap=valloc,--wrap=free)
    elseif(name STREQUAL crash_power_loss)
        target_link_options(${name} PRIVATE LINKER:--wrap=fsync,--wrap=fdatasync,--wrap=link)
    elseif(name STREQUAL unit_stream_kafka)
        target_link_libraries(${name} PRIVATE PkgConfig::RDKAFKA)
    elseif(source MATCHES "^sim/")
        varve_sources(sim_sources tests/sim)
        # It has its own copies of the files that assert, with their assertions on in every build.
        foreach(library_source ${library_sources})
            file(STRINGS ${library_source} asserts REGEX "<assert.h>")
            if(asserts)
                list(APPEND sim_sources ${library_source})
            endif()
        endforeach()
        target_sources(${name} PRIVATE ${sim_sources})
        target_compile_options(${name} PRIVATE -UNDEBUG)
        target_link_options(${name} PRIVATE LINKER:--wrap=store_is_remote,--wrap=monotonic_us
                            LINKER:--wrap=metadata_parse,--wrap=avro_schema_parse)
    endif()
    add_test(NAME ${name} COMMAND ${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
    file(STRINGS tests/${source} has_long_form REGEX "unit_is_thorough")
    if(has_long_form)
        add_test(NAME ${name}_thorough COMMAND ${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
        set_tests_properties(${name}_thorough PROPERTIES ENVIRONMENT THOROUGH=1 LABELS slow)
    endif()
    if(source MATCHES "^unit/(column|parquet|scan|write)/")
        add_test(NAME ${name}_portable COMMAND ${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
        set_tests_properties(${name}_portable PROPERTIES ENVIRONMENT VARVE_SIMD=portable)
    endif()
endforeach()

# Those in which threads share work, for ThreadSanitizer. It cannot follow the simulation, which
# switches stacks, or librdkafka, which starts its threads through C11.
set(thread_tests unit_base_base unit_api_races unit_api_threads unit_api_writer unit_scan_model
                 unit_table_table unit_text_chunks unit_write_append)
if(VARVE_SQL)
    list(APPEND thread_tests sql_api sql_threads)
    # The atomics that order DuckDB's own accesses cannot be seen. Our callbacks are still checked.
    set_tests_properties(sql_api sql_threads PROPERTIES ENVIRONMENT
                         TSAN_OPTIONS=ignore_noninstrumented_modules=1)
endif()
add_custom_target(thread_tests)
add_dependencies(thread_tests ${thread_tests})
set_tests_properties(${thread_tests} PROPERTIES LABELS threads)

file(GLOB_RECURSE bridge_sources CONFIGURE_DEPENDS tests/unit/bridge_*.c)
foreach(source ${bridge_sources})
    get_filename_component(name ${source} NAME_WE)
    add_library(${name} MODULE ${source})
    target_link_libraries(${name} PRIVATE varve_internal)
    set_target_properties(${name} PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY tests)
endforeach()

# Built with the tests so that it cannot rot.
add_executable(gateway examples/gateway.c)
target_link_libraries(gateway PRIVATE varve)
