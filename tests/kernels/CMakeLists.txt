add_compile_options(${RABBET_KERNEL_OPTIONS})

if(RABBET_KERNELS_ONLY)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/kernels/*.c)
  list(REMOVE_ITEM sources ${PROJECT_SOURCE_DIR}/src/kernels/gdn/pool.c)
  list(APPEND sources ${PROJECT_SOURCE_DIR}/src/base/error.c ${PROJECT_SOURCE_DIR}/src/base/sized.c)
  add_library(rabbet_internal STATIC ${sources})
  target_include_directories(rabbet_internal PUBLIC ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
endif()

foreach(kernel attention convert gating gdn layout matmul)
  add_executable(check_${kernel} check_${kernel}.c check_support.c)
  target_link_libraries(check_${kernel} PRIVATE rabbet_internal m)
  set_target_properties(check_${kernel} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  add_test(NAME kernels/${kernel} COMMAND check_${kernel})
endforeach()

target_sources(check_attention PRIVATE check_attention_wide.c)
target_sources(check_matmul PRIVATE check_matmul_wide.c)
target_sources(check_gdn PRIVATE check_gdn_wide.c)
target_compile_definitions(check_gdn PRIVATE HAVE_PTHREADPOOL=$<NOT:$<BOOL:${RABBET_KERNELS_ONLY}>>)
target_link_options(check_gdn PRIVATE -pthread)
# Their vectors are wider than the baseline's registers, but no call that passes one leaves its file.
set_source_files_properties(check_attention_wide.c check_gdn_wide.c check_matmul_wide.c PROPERTIES COMPILE_OPTIONS -Wno-psabi)
