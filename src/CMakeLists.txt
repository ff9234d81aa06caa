set(generated ${PROJECT_BINARY_DIR}/generated)
add_custom_command(
  OUTPUT ${generated}/onnx/onnx.pb-c.c ${generated}/onnx/onnx.pb-c.h
  COMMAND ${CMAKE_COMMAND} -E make_directory ${generated}
  COMMAND ${PROTOC_C} --proto_path=${CMAKE_CURRENT_SOURCE_DIR} --c_out=${generated} onnx/onnx.proto
  DEPENDS onnx/onnx.proto)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
file(GLOB_RECURSE headers CONFIGURE_DEPENDS *.h *.proto ${PROJECT_SOURCE_DIR}/include/*.h)
add_custom_command(
  OUTPUT ${generated}/source_digest.c
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DOUTPUT=${generated}/source_digest.c -P
          ${PROJECT_SOURCE_DIR}/cmake/source_digest.cmake
  DEPENDS ${sources} ${headers} ${PROJECT_SOURCE_DIR}/cmake/source_digest.cmake)

add_library(rabbet_objects OBJECT ${sources} ${generated}/onnx/onnx.pb-c.c ${generated}/source_digest.c)
target_include_directories(rabbet_objects PUBLIC ${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR})
target_include_directories(rabbet_objects SYSTEM PUBLIC ${generated})
target_link_libraries(rabbet_objects PUBLIC rabbet_dependencies)
# A wheel's prefix is a temporary folder, which no code must ever be loaded from.
if(NOT SKBUILD)
  set_property(SOURCE platform/library.c PROPERTY COMPILE_DEFINITIONS INSTALLED_LIBRARIES="${CMAKE_INSTALL_FULL_LIBDIR}")
endif()

# For the command, the worker and the unit tests, which use what the shared library hides.
add_library(rabbet_internal STATIC)
target_link_libraries(rabbet_internal PUBLIC rabbet_objects)

add_library(rabbet SHARED)
target_link_libraries(rabbet PRIVATE rabbet_objects)
target_include_directories(rabbet INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
set_target_properties(rabbet PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
# Vendors keep pointers to our callbacks for the life of the process.
target_link_options(rabbet PRIVATE LINKER:-z,nodelete)
add_dependencies(rabbet rabbet_worker)
