# A toolchain that compiles and links for arm64 macOS with zig. What it makes cannot run: the packages' headers are
# Debian's, and their libraries are only lists of symbols.
set(CMAKE_SYSTEM_NAME Darwin)
set(CMAKE_SYSTEM_PROCESSOR arm64)
set(CMAKE_SYSTEM_VERSION 22)
file(GLOB zig ${CMAKE_CURRENT_LIST_DIR}/../build/venv/lib/python*/site-packages/ziglang/zig)
set(CMAKE_C_COMPILER ${zig} cc -target aarch64-macos.13.0)
# Unasked, zig adds debug information and UBSan.
set(CMAKE_C_FLAGS_INIT "-g0 -fno-sanitize=undefined")
set(CMAKE_C_ARCHIVE_CREATE "${zig} ar qcs <TARGET> <OBJECTS>")
set(CMAKE_C_ARCHIVE_APPEND "${zig} ar qs <TARGET> <OBJECTS>")
set(CMAKE_C_ARCHIVE_FINISH "")
# CMake insists on this tool, which only installing would use.
set(CMAKE_INSTALL_NAME_TOOL false CACHE FILEPATH "")
include(${CMAKE_CURRENT_LIST_DIR}/cross_debian.cmake)
