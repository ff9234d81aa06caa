set(doubles ${CMAKE_CURRENT_SOURCE_DIR}/../doubles)
add_library(coreml_double MODULE ${doubles}/coreml_runtime.c ${doubles}/coreml_model.c)
target_include_directories(coreml_double PRIVATE ${CMAKE_CURRENT_SOURCE_DIR}/..)
target_link_libraries(coreml_double PRIVATE rabbet_internal)
set_target_properties(coreml_double PROPERTIES C_VISIBILITY_PRESET default
                                               LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# Its own two functions keep the library's sandbox from being linked.
add_executable(coreml_worker ${doubles}/coreml_worker.c)
target_link_libraries(coreml_worker PRIVATE rabbet_internal)
set_target_properties(coreml_worker PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

target_compile_definitions(coreml_test_backend PRIVATE COREML_DOUBLE="$<TARGET_FILE:coreml_double>")
add_dependencies(coreml_test_backend coreml_double coreml_worker)

add_test(NAME coreml_models COMMAND ${RABBET_PYTHON} -m coreml.writer ${models}/coreml
         WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/..)
set_tests_properties(coreml_models PROPERTIES FIXTURES_SETUP models DEPENDS models)
