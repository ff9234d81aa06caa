/* Files in the scratch folder. Each of these fails the test if it cannot do its work. */
#ifndef RABBET_TESTS_SUPPORT_FILES_H
#define RABBET_TESTS_SUPPORT_FILES_H

#include "rabbet/model.h"

typedef struct test_path {
    char text[4096];
} test_path;

test_path absolute_path(const char *relative);

/** The bytes last until the next call. */
rabbet_source read_file(const char *path);
void write_file(const char *path, const void *bytes, size_t size);
void copy_file(const char *from, const char *to);
void flip_byte(const char *path, long offset);

/** How many paths match a shell pattern. */
size_t count_paths(const char *pattern);
test_path only_path(const char *pattern);

/** Takes write permission from a whole tree. */
void protect_tree(const char *path);
void remove_tree(const char *path);

#endif
