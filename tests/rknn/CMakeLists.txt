# The RKNN backend, against a stand-in for librknnrt. Nothing here needs Python or another runtime.
foreach(name rknn_stand_in rknn_bare_stand_in)
  add_library(${name} MODULE ../doubles/rknn.c ../doubles/rknn_model.c)
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/src ..)
  target_link_libraries(${name} PRIVATE rabbet_dependencies)
  set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endforeach()
target_compile_definitions(rknn_bare_stand_in PRIVATE BARE_RUNTIME)

add_executable(rknn_checks rig.c models.c check_device_buffers.c check_gdn.c check_model_zoo.c check_reader.c check_runtime.c
                           check_staging.c)
target_link_libraries(rknn_checks PRIVATE test_support rabbet_tools)
target_compile_definitions(rknn_checks PRIVATE RKNN_STAND_IN="$<TARGET_FILE:rknn_stand_in>"
                                               RKNN_BARE_STAND_IN="$<TARGET_FILE:rknn_bare_stand_in>")
add_dependencies(rknn_checks rknn_stand_in rknn_bare_stand_in)
add_test(NAME rknn_checks COMMAND rknn_checks)
set_tests_properties(rknn_checks PROPERTIES ENVIRONMENT "RABBET_TEST_BACKEND=rknn;${leaks}" TIMEOUT 900)

add_executable(rknn_write_suite write_suite.c models.c)
target_include_directories(rknn_write_suite PRIVATE ${PROJECT_SOURCE_DIR}/src ..)
target_link_libraries(rknn_write_suite PRIVATE rabbet_dependencies)
set(suite ${CMAKE_CURRENT_BINARY_DIR}/suite)
add_test(NAME rknn_suite COMMAND rknn_write_suite ${suite})
set_tests_properties(rknn_suite PROPERTIES FIXTURES_SETUP rknn_suite)

# The rest of the conformance suite is about compiling.
foreach(part allocation memory staging state tensors threads)
  add_test(NAME rknn_conformance_${part} COMMAND backends_conformance_${part})
  set_tests_properties(
    rknn_conformance_${part}
    PROPERTIES FIXTURES_REQUIRED rknn_suite SKIP_RETURN_CODE 77 TIMEOUT 900 ENVIRONMENT
               "RABBET_TEST_BACKEND=rknn;RABBET_TEST_SUITE=${suite};RABBET_RKNN_LIB=$<TARGET_FILE:rknn_stand_in>;${leaks}")
endforeach()
