# Each tests/fuzz/fuzz_NAME.c becomes the libFuzzer program fuzz/fuzz_NAME. scripts/fuzz sets this
# build up: clang, with VARVE_SANITIZE=address,undefined.

if(NOT CMAKE_C_COMPILER_ID MATCHES "Clang")
    message(FATAL_ERROR "VARVE_FUZZ needs clang")
endif()

target_compile_options(varve_objects PUBLIC -fsanitize=fuzzer-no-link)

file(GLOB fuzz_sources CONFIGURE_DEPENDS tests/fuzz/fuzz_*.c)
if(VARVE_STREAM)
    target_compile_options(varve_stream_objects PUBLIC -fsanitize=fuzzer-no-link)
else()
    list(FILTER fuzz_sources EXCLUDE REGEX "fuzz_stream\\.c$")
endif()
foreach(source ${fuzz_sources})
    get_filename_component(name ${source} NAME_WE)
    add_executable(${name} ${source})
    target_include_directories(${name} PRIVATE tests)
    if(name STREQUAL fuzz_stream)
        target_link_libraries(${name} PRIVATE varve_stream_objects)
    endif()
    target_link_libraries(${name} PRIVATE varve_internal)
    target_link_options(${name} PRIVATE -fsanitize=fuzzer)
    set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY fuzz)
endforeach()
