# The system's packages, as one target: rabbet_dependencies.
include(CheckSymbolExists)
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_program(PROTOC_C protoc-c REQUIRED)
find_library(PTHREADPOOL pthreadpool REQUIRED)
pkg_check_modules(PACKAGES REQUIRED IMPORTED_TARGET expat jansson libcrypto libpcre2-8 libprotobuf-c libutf8proc libxxhash
                  ${RABBET_SYSTEM_PACKAGES})

# Where xxHash was built with it, this picks the widest vectors at run time.
set(CMAKE_REQUIRED_INCLUDES ${PACKAGES_INCLUDE_DIRS})
set(CMAKE_REQUIRED_LIBRARIES ${PACKAGES_LINK_LIBRARIES})
check_symbol_exists(XXH3_128bits_dispatch xxh_x86dispatch.h RABBET_HAVE_XXHASH_DISPATCH)
unset(CMAKE_REQUIRED_INCLUDES)
unset(CMAKE_REQUIRED_LIBRARIES)

add_library(rabbet_dependencies INTERFACE)
target_link_libraries(rabbet_dependencies INTERFACE PkgConfig::PACKAGES ${PTHREADPOOL} Threads::Threads ${CMAKE_DL_LIBS} m)
target_compile_definitions(rabbet_dependencies INTERFACE RABBET_HAVE_XXHASH_DISPATCH=$<BOOL:${RABBET_HAVE_XXHASH_DISPATCH}>)
