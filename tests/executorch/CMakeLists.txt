# Blobs are tied to the installed OpenVINO, so the models that hold them are written when the tests run.
add_test(NAME program_models COMMAND ${RABBET_PYTHON} -m executorch.blobs ${models}/counter.pte ${models}/accumulator.blob
         WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/..)
set_tests_properties(program_models PROPERTIES FIXTURES_SETUP models DEPENDS models)
