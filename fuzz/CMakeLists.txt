# One libFuzzer target for each parser. seeds.py writes a first corpus for each.
set(tools ${PROJECT_SOURCE_DIR}/tools)
file(GLOB sources CONFIGURE_DEPENDS fuzz_*.c)
add_library(fuzz_harness OBJECT harness.c)
target_link_libraries(fuzz_harness PUBLIC rabbet_tools)

# An ordinary build only compiles them, so that they keep up with the code.
if(NOT RABBET_BUILD_FUZZERS)
  target_sources(fuzz_harness PRIVATE ${sources} json_mutator.c)
  return()
endif()

foreach(source ${sources})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE fuzz_harness)
  target_link_options(${name} PRIVATE -fsanitize=fuzzer)
endforeach()
target_sources(fuzz_flags PRIVATE ${tools}/cli/flags.c ${tools}/cli/flag_values.c)
foreach(name adapter_map cache_record channel coreml_blob coreml_folder coreml_record genai_config labels
        peft_config program_plan rknn safetensors saved_state signature tokenizer)
  target_sources(fuzz_${name} PRIVATE json_mutator.c)
endforeach()

# The tests' writer of .rknn files makes that fuzzer's first corpus.
set(tests ${PROJECT_SOURCE_DIR}/tests)
add_executable(rknn_seeds ${tests}/rknn/write_suite.c ${tests}/rknn/models.c)
target_include_directories(rknn_seeds PRIVATE ${PROJECT_SOURCE_DIR}/src ${tests})
target_link_libraries(rknn_seeds PRIVATE rabbet_dependencies)
