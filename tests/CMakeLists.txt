find_package(PkgConfig REQUIRED)
pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
# A program that links rabbet statically looks for the worker and the runtimes beside itself.
file(CREATE_LINK ${RABBET_RESOURCE_DIR} ${CMAKE_CURRENT_BINARY_DIR}/rabbet SYMBOLIC)

# The models are written when the tests run, so that building needs no onnx package.
set(RABBET_TEST_MODELS ${CMAKE_CURRENT_BINARY_DIR}/models CACHE PATH "Where the tests' models are written")
set(models ${RABBET_TEST_MODELS})
add_test(NAME models COMMAND ${RABBET_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/models.py ${models})
set_tests_properties(models PROPERTIES FIXTURES_SETUP models)

add_library(backend_double MODULE doubles/backend.c doubles/faults.c)
target_include_directories(backend_double PRIVATE ${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR})
set_target_properties(backend_double PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_library(unsound_device MODULE doubles/unsound_device.c)
target_include_directories(unsound_device PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(unsound_device PRIVATE TEST_DOUBLE="$<TARGET_FILE:backend_double>")
target_link_libraries(unsound_device PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(unsound_device PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_dependencies(unsound_device backend_double)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.c)
add_library(test_support STATIC ${support_sources})
target_include_directories(test_support PUBLIC ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src
                                               ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/tools)
target_link_libraries(test_support PUBLIC PkgConfig::CMOCKA rabbet_dependencies)
target_compile_definitions(test_support PUBLIC TEST_MODELS="${models}" TEST_SOURCES="${CMAKE_CURRENT_SOURCE_DIR}"
                                                TEST_DOUBLE="$<TARGET_FILE:backend_double>")
add_dependencies(test_support backend_double rabbet_worker)

# Builds backends/abi_openvino.c as backends_abi_openvino, and sets `program` to that name.
function(add_test_program file library)
  string(REGEX REPLACE "\\.c$" "" name ${file})
  string(REPLACE "/" "_" name ${name})
  add_executable(${name} ${file})
  target_link_libraries(${name} PRIVATE test_support ${library})
  set(program ${name} PARENT_SCOPE)
endfunction()

set(leaks "LSAN_OPTIONS=print_suppressions=0:suppressions=${CMAKE_CURRENT_SOURCE_DIR}/leaks.supp")

function(add_c_test name program backend)
  add_test(NAME ${name} COMMAND ${program})
  set_tests_properties(${name} PROPERTIES FIXTURES_REQUIRED models ENVIRONMENT "RABBET_TEST_BACKEND=${backend};${leaks}"
                                          SKIP_RETURN_CODE 77 TIMEOUT 900)
endfunction()

file(GLOB c_tests CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */test_*.c backends/abi_*.c)
foreach(file ${c_tests})
  add_test_program(${file} rabbet_tools)
  add_c_test(${file} ${program} double)
endforeach()
if(RABBET_WHEELS)
  target_include_directories(backends_abi_openvino SYSTEM PRIVATE ${RABBET_WHEELS}/openvino/include)
endif()
if(RABBET_ONNXRUNTIME_PREFIX)
  target_include_directories(backends_abi_onnxruntime SYSTEM PRIVATE ${RABBET_ONNXRUNTIME_PREFIX}/include/onnxruntime
                             ${RABBET_ONNXRUNTIME_PREFIX}/include/onnxruntime/core/session)
endif()

# The conformance suite runs once for each vendor, through the shared library.
file(GLOB conformance_tests CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} backends/conformance_*.c)
foreach(file ${conformance_tests})
  if(file MATCHES allocation)
    # Wrapping reaches only what is linked statically, so it counts rabbet's calls and not the vendor's.
    add_test_program(${file} rabbet_internal)
    target_link_options(${program} PRIVATE LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=strdup)
  else()
    add_test_program(${file} rabbet)
  endif()
  foreach(backend onnxruntime openvino litert)
    add_c_test(${file}:${backend} ${program} ${backend})
  endforeach()
endforeach()

# The test of an installation builds this for itself. Here it is held to the warnings and the linter.
add_library(installed_user OBJECT install/user.c)
target_link_libraries(installed_user PRIVATE rabbet)

add_test_program(onnx_graph/graph_probe.c rabbet_internal)

add_subdirectory(endurance)
add_subdirectory(executorch)
add_subdirectory(coreml)
add_subdirectory(rknn)

# Each pytest file is one test, which drives the programs of this build.
file(GLOB_RECURSE python_tests CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} test_*.py)
# The others run under the sanitizers only with --full.
set(always_sanitized analysis/test_against_model.py analysis/test_profiles.py cli/test_inputs.py cli/test_inspect.py
                     cli/test_run.py cli/test_state.py compatibility/test_abi.py formats/test_wrong_files.py
                     executorch/test_programs.py cli/test_generate.py cli/test_bundles.py text/test_templates.py)
foreach(file ${python_tests})
  add_test(NAME ${file} COMMAND ${RABBET_PYTHON} -m pytest -q ${CMAKE_CURRENT_SOURCE_DIR}/${file}
           WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(${file} PROPERTIES ENVIRONMENT "RABBET_BUILD=${PROJECT_BINARY_DIR};RABBET_SANITIZE=${RABBET_SANITIZE};TBB_ENABLE_SANITIZERS=1;${leaks}")
  if(NOT file IN_LIST always_sanitized)
    set_tests_properties(${file} PROPERTIES LABELS many_processes)
  endif()
endforeach()
