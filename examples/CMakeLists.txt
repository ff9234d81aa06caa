set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_executable(similarity similarity.c)
target_link_libraries(similarity PRIVATE rabbet m)

add_executable(chat chat.c)
target_link_libraries(chat PRIVATE rabbet)

add_executable(voice_activity voice_activity.c)
target_link_libraries(voice_activity PRIVATE rabbet ${SNDFILE_LIBRARY})

add_executable(resnet resnet.c)
target_link_libraries(resnet PRIVATE rabbet rabbet_dependencies)

add_executable(swap_adapters swap_adapters.c)
target_link_libraries(swap_adapters PRIVATE rabbet)

add_library(echo_backend MODULE echo_backend.c)
target_include_directories(echo_backend PRIVATE ${PROJECT_SOURCE_DIR}/include)
set_target_properties(echo_backend PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
