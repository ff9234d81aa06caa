# Wrapping reaches only what is linked statically, so it fails rabbet's allocations and not the vendors'.
add_executable(check_allocations check_allocations.c allocator.c)
target_link_libraries(check_allocations PRIVATE test_support rabbet_tools)
foreach(name malloc calloc realloc strdup strndup asprintf free pool_allocate pool_free
             arena_array arena_copy arena_string arena_format arena_grow json_loadb)
  target_link_options(check_allocations PRIVATE LINKER:--wrap=${name})
endforeach()
add_c_test(endurance/check_allocations.c check_allocations onnxruntime)

add_executable(check_races check_races.c)
target_link_libraries(check_races PRIVATE test_support rabbet_tools)
if(RABBET_SANITIZE STREQUAL thread)
  foreach(backend double onnxruntime openvino litert)
    add_c_test(endurance/check_races.c:${backend} check_races ${backend})
    set_property(TEST endurance/check_races.c:${backend} APPEND PROPERTY ENVIRONMENT
                 TSAN_OPTIONS=suppressions=${CMAKE_CURRENT_SOURCE_DIR}/races.supp TBB_ENABLE_SANITIZERS=1)
  endforeach()
endif()
