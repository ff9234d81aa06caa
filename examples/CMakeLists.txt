set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_executable(similarity similarity.c)
target_link_libraries(similarity PRIVATE rabbet m)

add_executable(voice_activity voice_activity.c)
target_link_libraries(voice_activity PRIVATE rabbet ${SNDFILE_LIBRARY})

add_executable(resnet resnet.c)
target_link_libraries(resnet PRIVATE rabbet rabbet_dependencies)
