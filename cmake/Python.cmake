# The extension modules, on CPython's stable ABI. The target varve_python also lays out an
# importable package in python/varve of the build folder.

if(SKBUILD)
    set(python_needed REQUIRED)
endif()
find_package(Python 3.11 QUIET ${python_needed} COMPONENTS Interpreter Development.Module)
if(NOT Python_FOUND)
    return()
endif()

set(package_dir ${PROJECT_BINARY_DIR}/python/varve)
file(GLOB package_files CONFIGURE_DEPENDS python/varve/*.py python/varve/*.pyi python/varve/*.typed)
file(MAKE_DIRECTORY ${package_dir})
foreach(path ${package_files})
    get_filename_component(name ${path} NAME)
    file(CREATE_LINK ${path} ${package_dir}/${name} SYMBOLIC)
endforeach()

add_custom_target(varve_python)

function(varve_python_module name library)
    add_library(python${name} MODULE ${ARGN})
    target_compile_definitions(python${name} PRIVATE Py_LIMITED_API=0x030B0000)
    # CPython passes every function its module, which none needs.
    target_compile_options(python${name} PRIVATE -Wno-unused-parameter)
    target_include_directories(python${name} PRIVATE python/native)
    target_link_libraries(python${name} PRIVATE ${library} Python::Module)
    set_target_properties(python${name} PROPERTIES PREFIX "" OUTPUT_NAME ${name} SUFFIX .abi3.so
                          LIBRARY_OUTPUT_DIRECTORY ${package_dir} INSTALL_RPATH $ORIGIN/lib)
    add_dependencies(varve_python python${name})
    if(SKBUILD)
        install(TARGETS python${name} LIBRARY DESTINATION varve)
    endif()
endfunction()

file(GLOB native_sources CONFIGURE_DEPENDS python/native/*.c)
varve_python_module(_native varve ${native_sources})
if(TARGET varve_sql)
    varve_sources(native_sql_sources python/native/sql)
    varve_python_module(_native_sql varve_sql ${native_sql_sources} python/native/support.c)
endif()
if(TARGET varve_stream)
    varve_sources(native_stream_sources python/native/stream)
    varve_python_module(_native_stream varve_stream ${native_stream_sources} python/native/support.c)
endif()
if(TARGET varve_serve)
    varve_sources(native_serve_sources python/native/serve)
    varve_python_module(_native_serve varve_serve ${native_serve_sources} python/native/support.c)
endif()

if(SKBUILD)
    install(FILES python/_varve_command.py DESTINATION .)
endif()
