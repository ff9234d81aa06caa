# One driver, linked three ways. The direct ones share only the vendors' declarations with rabbet.
foreach(subject direct_onnxruntime direct_openvino direct_litert through_rabbet)
  add_executable(${subject} driver.c measure.c ${subject}.c)
  target_include_directories(${subject} PRIVATE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(${subject} PRIVATE ${CMAKE_DL_LIBS} m)
  set_target_properties(${subject} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endforeach()
target_link_libraries(through_rabbet PRIVATE rabbet)

add_executable(staging staging.c)
target_link_libraries(staging PRIVATE rabbet_internal)
set_target_properties(staging PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

foreach(subject decode_genai decode_rabbet)
  add_executable(${subject} decode_driver.c measure.c ${subject}.c)
  target_link_libraries(${subject} PRIVATE ${CMAKE_DL_LIBS})
  target_include_directories(${subject} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  set_target_properties(${subject} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endforeach()
target_link_libraries(decode_rabbet PRIVATE rabbet)

add_executable(limits limits.c measure.c)
target_link_libraries(limits PRIVATE rabbet_internal)
set_target_properties(limits PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_executable(sampling sampling.c measure.c)
target_link_libraries(sampling PRIVATE rabbet_internal)
set_target_properties(sampling PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_executable(gdn gdn.c gdn_onnxruntime.c gdn_peak.c)
target_link_libraries(gdn PRIVATE rabbet_internal)
set_target_properties(gdn PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_executable(swap swap.c measure.c)
target_include_directories(swap PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(swap PRIVATE rabbet)
set_target_properties(swap PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_executable(graph_building graph_building.c measure.c)
target_include_directories(graph_building PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(graph_building PRIVATE rabbet_internal)
set_target_properties(graph_building PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# The benchmark builds this against llama.cpp. Here it is empty, and gives the linter a command for the file.
add_library(decode_llama_object OBJECT EXCLUDE_FROM_ALL decode_llama.c)
target_link_libraries(decode_llama_object PRIVATE rabbet_internal)
