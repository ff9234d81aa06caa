# What `cmake --install` gives. Everything finds its neighbours by relative paths, so the prefix can be moved.
include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/rabbet)
set(static_dependencies ${PACKAGES_LIBRARIES} pthreadpool pthread ${CMAKE_DL_LIBS} m)
set(libraries rabbet)

# One object in which the hidden symbols are local, so that they cannot clash with a program's own.
if(NOT APPLE)
  set(whole ${PROJECT_BINARY_DIR}/rabbet.o)
  add_custom_command(
    OUTPUT ${whole}
    COMMAND ${CMAKE_LINKER} -r -o ${whole} $<TARGET_OBJECTS:rabbet_objects>
    COMMAND ${CMAKE_OBJCOPY} --localize-hidden ${whole}
    DEPENDS rabbet_objects $<TARGET_OBJECTS:rabbet_objects>
    COMMAND_EXPAND_LISTS)
  add_library(rabbet_static STATIC ${whole})
  set_target_properties(rabbet_static PROPERTIES OUTPUT_NAME rabbet EXPORT_NAME static LINKER_LANGUAGE C
                                                 ARCHIVE_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
  list(TRANSFORM static_dependencies PREPEND -l OUTPUT_VARIABLE static_flags)
  target_link_libraries(rabbet_static INTERFACE ${static_flags})
  list(APPEND libraries rabbet_static)
endif()

set_target_properties(rabbet_worker PROPERTIES EXPORT_NAME worker)
install(TARGETS ${libraries} EXPORT rabbet INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS rabbet_worker EXPORT rabbet DESTINATION ${CMAKE_INSTALL_LIBDIR}/rabbet)
install(TARGETS rabbet_command)
install(DIRECTORY include/rabbet TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)
install(FILES tools/cli/completion.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME rabbet)

install(EXPORT rabbet NAMESPACE rabbet:: FILE rabbetConfig.cmake DESTINATION ${package_dir})
write_basic_package_version_file(rabbetConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/rabbetConfigVersion.cmake DESTINATION ${package_dir})

file(RELATIVE_PATH headers_from_pkgconfig ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
list(JOIN static_flags " " static_flags)
configure_file(cmake/rabbet.pc.in rabbet.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/rabbet.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

# The page is made from the command's help, so it needs a command that runs here.
if(NOT CMAKE_CROSSCOMPILING AND NOT RABBET_SANITIZE)
  add_custom_command(
    OUTPUT rabbet.1
    COMMAND sh ${PROJECT_SOURCE_DIR}/tools/cli/manual.sh $<TARGET_FILE:rabbet_command> > rabbet.1
    DEPENDS rabbet_command tools/cli/manual.sh)
  add_custom_target(manual ALL DEPENDS rabbet.1)
  install(FILES ${PROJECT_BINARY_DIR}/rabbet.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
endif()
