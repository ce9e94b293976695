# The varve command. It uses the public API, and loads the optional libraries when a verb needs one.

pkg_check_modules(COMMAND_LIBRARIES REQUIRED IMPORTED_TARGET jansson libedit)

# libvarve hides its helpers, so the command takes its own copy of those it uses. Out of an archive,
# the linker takes no others.
add_library(varve_command_helpers STATIC EXCLUDE_FROM_ALL
            "$<FILTER:$<TARGET_OBJECTS:varve_objects>,INCLUDE,/src/(base|column|text/time|text/print)/>")
set_target_properties(varve_command_helpers PROPERTIES LINKER_LANGUAGE C)

varve_sources(command_sources src/cli)
add_executable(varve_command ${command_sources})
target_include_directories(varve_command PRIVATE src)
target_link_libraries(varve_command PRIVATE varve varve_command_helpers
                      PkgConfig::COMMAND_LIBRARIES m ${CMAKE_DL_LIBS})
set_target_properties(varve_command PROPERTIES OUTPUT_NAME varve)
