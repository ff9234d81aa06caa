# A toolchain for aarch64 Linux, whose programs run under qemu-user.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
get_filename_component(emulated_root ${CMAKE_CURRENT_LIST_DIR}/../build/aarch64-runtime ABSOLUTE)
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -cpu max,sve=off,sme=off,pauth=off -L ${emulated_root})
include(${CMAKE_CURRENT_LIST_DIR}/cross_debian.cmake)
# The kernels are checked as they would ship.
set(RABBET_KERNEL_OPTIONS -O3)

# Debian 11's glibc 2.31 and Linux 5.10's headers take the place of the compiler's own, which hide what boards lack.
set(libc ${sysroot}/libc)
if(EXISTS ${libc})
  execute_process(COMMAND ${CMAKE_C_COMPILER} -print-file-name=include OUTPUT_VARIABLE own OUTPUT_STRIP_TRAILING_WHITESPACE)
  set(CMAKE_C_FLAGS_INIT "-nostdinc -isystem ${own} -isystem ${libc}/usr/include/aarch64-linux-gnu -isystem ${libc}/usr/include")
  set(libraries ${libc}/usr/lib/aarch64-linux-gnu)
  foreach(kind EXE SHARED MODULE)
    set(CMAKE_${kind}_LINKER_FLAGS_INIT
        "--sysroot=${libc} -B${libraries} -L${libraries} -Wl,-rpath-link,${libraries}:${CMAKE_LIBRARY_PATH}")
  endforeach()
endif()
