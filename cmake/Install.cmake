# What `make install`, the tarball and the wheel hold. Every path is relative to the installed file
# that needs it, so that the tree can be moved.

if(SKBUILD)
    set(bin_dir varve/bin)
    set(lib_dir varve/lib)
    set(doc_dir varve/licenses)
else()
    # Not lib/<architecture>, which would depend on a prefix that may be chosen only later.
    set(CMAKE_INSTALL_LIBDIR lib CACHE PATH "The folder of the libraries, below the prefix")
    include(GNUInstallDirs)
    set(bin_dir ${CMAKE_INSTALL_BINDIR})
    set(lib_dir ${CMAKE_INSTALL_LIBDIR})
    set(doc_dir ${CMAKE_INSTALL_DATAROOTDIR}/doc/varve)
endif()

file(RELATIVE_PATH bin_to_lib /${bin_dir} /${lib_dir})
set_target_properties(varve_command PROPERTIES INSTALL_RPATH $ORIGIN/${bin_to_lib})
install(TARGETS varve_command RUNTIME DESTINATION ${bin_dir})

set(shared_libraries varve)
if(TARGET varve_sql)
    list(APPEND shared_libraries varve_sql)
    set_target_properties(varve_sql PROPERTIES EXPORT_NAME sql INSTALL_RPATH "$ORIGIN;$ORIGIN/varve")

    # Our copy of DuckDB goes in a folder of ours, where it cannot replace the system's.
    if(VARVE_DUCKDB_UNPACKED)
        install(FILES ${VARVE_DUCKDB_LIBRARY} DESTINATION ${lib_dir}/varve)
        install(FILES ${VARVE_DUCKDB_INCLUDE_DIR}/LICENSE DESTINATION ${doc_dir} RENAME LICENSE.duckdb)
    else()
        set_target_properties(varve_sql PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
    endif()
endif()

if(TARGET varve_stream)
    list(APPEND shared_libraries varve_stream)
    set_target_properties(varve_stream PROPERTIES EXPORT_NAME stream INSTALL_RPATH $ORIGIN)
endif()

if(TARGET varve_serve)
    list(APPEND shared_libraries varve_serve)
    set_target_properties(varve_serve PROPERTIES EXPORT_NAME serve INSTALL_RPATH $ORIGIN)
endif()

if(SKBUILD)
    # A wheel cannot hold links, so each library is there once, under the name that loaders ask for.
    set_target_properties(${shared_libraries} PROPERTIES VERSION 0)
    install(TARGETS ${shared_libraries} LIBRARY DESTINATION ${lib_dir} NAMELINK_SKIP)
    return()
endif()

install(DIRECTORY include/ DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY docs/ examples DESTINATION ${doc_dir})
install(FILES CHANGELOG.md DESTINATION ${doc_dir})
install(FILES LICENSE DESTINATION ${doc_dir})

install(CODE "execute_process(COMMAND \"$<TARGET_FILE:varve_command>\" manual
              OUTPUT_FILE \"${PROJECT_BINARY_DIR}/varve.1\" COMMAND_ERROR_IS_FATAL ANY)")
install(FILES ${PROJECT_BINARY_DIR}/varve.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)

# What a program that links the archive must link too.
set(static_needs ${LIBRARIES_LIBRARIES} pthread m ${CMAKE_DL_LIBS})
list(REMOVE_DUPLICATES static_needs)
list(TRANSFORM static_needs PREPEND -l)
list(JOIN static_needs " " static_flags)

target_link_libraries(varve_static INTERFACE "$<INSTALL_INTERFACE:${static_flags}>")
set_target_properties(varve_static PROPERTIES EXPORT_NAME static)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(VarveConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(TARGETS ${shared_libraries} varve_static EXPORT Varve
        LIBRARY DESTINATION ${lib_dir} ARCHIVE DESTINATION ${lib_dir}
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT Varve NAMESPACE Varve:: FILE VarveConfig.cmake DESTINATION ${lib_dir}/cmake/Varve)
install(FILES ${PROJECT_BINARY_DIR}/VarveConfigVersion.cmake DESTINATION ${lib_dir}/cmake/Varve)

function(varve_pkg_config name description requires private_flags)
    string(REPLACE "-" "_" library ${name})
    file(RELATIVE_PATH to_include /${lib_dir}/pkgconfig /${CMAKE_INSTALL_INCLUDEDIR})
    configure_file(cmake/varve.pc.in ${name}.pc @ONLY)
    install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION ${lib_dir}/pkgconfig)
endfunction()

varve_pkg_config(varve "Time series as Apache Iceberg tables" "" "${static_flags}")
if(TARGET varve_sql)
    varve_pkg_config(varve-sql "SQL over Varve tables" "varve >= ${PROJECT_VERSION}" "")
endif()
if(TARGET varve_stream)
    varve_pkg_config(varve-stream "Varve tables bound to Iggy, Kafka and MQTT topics"
                     "varve >= ${PROJECT_VERSION}" "")
endif()
if(TARGET varve_serve)
    varve_pkg_config(varve-serve "A server that writes to Varve tables"
                     "varve >= ${PROJECT_VERSION}" "")
endif()

set(CPACK_GENERATOR TGZ)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_FILE_NAME varve-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
include(CPack)
