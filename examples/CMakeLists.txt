set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_executable(similarity similarity.c)
target_link_libraries(similarity PRIVATE rabbet m)

pkg_check_modules(SNDFILE IMPORTED_TARGET sndfile)
if(SNDFILE_FOUND)
  add_executable(voice_activity voice_activity.c)
  target_link_libraries(voice_activity PRIVATE rabbet PkgConfig::SNDFILE)
endif()

add_executable(resnet resnet.c)
target_link_libraries(resnet PRIVATE rabbet rabbet_dependencies)
