# Shared by the toolchains of `./dev test`, which build against Debian's arm64 packages in build/sysroot.
get_filename_component(sysroot ${CMAKE_CURRENT_LIST_DIR}/../build/sysroot ABSOLUTE)
set(CMAKE_C_STANDARD_INCLUDE_DIRECTORIES ${sysroot}/usr/include ${sysroot}/usr/include/aarch64-linux-gnu)
set(CMAKE_INCLUDE_PATH ${sysroot}/usr/include)
set(CMAKE_LIBRARY_PATH ${sysroot}/usr/lib/aarch64-linux-gnu)
set(ENV{PKG_CONFIG_LIBDIR} ${sysroot}/usr/lib/aarch64-linux-gnu/pkgconfig)
set(ENV{PKG_CONFIG_PATH} "")
set(ENV{PKG_CONFIG_SYSROOT_DIR} ${sysroot})

# These builds are checks, and optimising would take most of their time.
set(CMAKE_C_FLAGS_RELEASE -O0 CACHE STRING "")
