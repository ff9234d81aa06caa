# Each pytest file is one test, which drives the programs of this build.
file(GLOB_RECURSE python_tests CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} test_*.py)
foreach(file ${python_tests})
  add_test(NAME ${file} COMMAND ${RABBET_PYTHON} -m pytest -q ${CMAKE_CURRENT_SOURCE_DIR}/${file}
           WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(${file} PROPERTIES ENVIRONMENT "RABBET_BUILD=${PROJECT_BINARY_DIR};RABBET_SANITIZE=${RABBET_SANITIZE}")
endforeach()
