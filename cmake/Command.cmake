# The varve command. It sees only include/, and loads the optional libraries when a verb needs one.

pkg_check_modules(COMMAND_LIBRARIES REQUIRED IMPORTED_TARGET jansson libedit)

varve_sources(command_sources src/cli)
add_executable(varve_command ${command_sources})
target_include_directories(varve_command PRIVATE src)
target_link_libraries(varve_command PRIVATE varve PkgConfig::COMMAND_LIBRARIES m ${CMAKE_DL_LIBS})
set_target_properties(varve_command PROPERTIES OUTPUT_NAME varve)
