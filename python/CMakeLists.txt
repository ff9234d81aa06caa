# The Python package. In a build it is importable from python/; in a wheel it brings the library and the programs.
if(RABBET_PYTHON)
  set(Python_EXECUTABLE ${RABBET_PYTHON})
endif()
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
set(package ${CMAKE_CURRENT_BINARY_DIR}/rabbet)

file(GLOB native_sources CONFIGURE_DEPENDS native/*.c)
Python_add_library(rabbet_python MODULE WITH_SOABI ${native_sources})
target_link_libraries(rabbet_python PRIVATE rabbet Threads::Threads)
set_target_properties(rabbet_python PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package}
                                               INSTALL_RPATH $<IF:$<BOOL:${APPLE}>,@loader_path,$ORIGIN>/lib)
# From 3.11 the stable ABI has buffers, so one wheel serves every later release.
if(Python_VERSION VERSION_GREATER_EQUAL 3.11)
  target_compile_definitions(rabbet_python PRIVATE Py_LIMITED_API=0x030B0000)
  set_target_properties(rabbet_python PROPERTIES SUFFIX .abi3.so)
endif()

if(SKBUILD)
  install(TARGETS rabbet_python DESTINATION rabbet COMPONENT python)
  # A wheel cannot hold links, so the library goes in once, under the name that the extension asks for.
  install(FILES $<TARGET_FILE:rabbet> DESTINATION rabbet/lib RENAME $<TARGET_SONAME_FILE_NAME:rabbet> COMPONENT python)
  install(TARGETS rabbet_worker DESTINATION rabbet/lib/rabbet COMPONENT python)
  install(TARGETS rabbet_command DESTINATION rabbet/bin COMPONENT python)
  install(FILES _rabbet_command.py DESTINATION . COMPONENT python)
else()
  file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/rabbet rabbet/*.py rabbet/*.pyi rabbet/py.typed)
  file(MAKE_DIRECTORY ${package})
  foreach(module ${modules})
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/rabbet/${module} ${package}/${module} SYMBOLIC)
  endforeach()
endif()
