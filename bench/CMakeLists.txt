# One driver, linked three ways. The direct ones share only the vendors' declarations with rabbet.
foreach(subject direct_onnxruntime direct_openvino through_rabbet)
  add_executable(${subject} driver.c ${subject}.c)
  target_include_directories(${subject} PRIVATE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(${subject} PRIVATE ${CMAKE_DL_LIBS} m)
  set_target_properties(${subject} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endforeach()
target_link_libraries(through_rabbet PRIVATE rabbet)

add_executable(staging staging.c)
target_link_libraries(staging PRIVATE rabbet_internal)
set_target_properties(staging PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
