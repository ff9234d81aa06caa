# Not part of rabbet's build: this is a user's project, which test_install.py builds against an installed rabbet.
cmake_minimum_required(VERSION 3.22)
project(user LANGUAGES C)
find_package(rabbet 1.0 REQUIRED)

add_executable(shared user.c)
target_link_libraries(shared PRIVATE rabbet::rabbet)

add_executable(static user.c)
target_link_libraries(static PRIVATE rabbet::static)
add_custom_command(TARGET static POST_BUILD
                   COMMAND ${CMAKE_COMMAND} -E copy $<TARGET_FILE:rabbet::worker> rabbet/rabbet-worker)
