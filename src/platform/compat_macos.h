/* The few things of glibc's that rabbet uses and macOS lacks. The build puts this before every source file there. */
#ifndef RABBET_PLATFORM_COMPAT_MACOS_H
#define RABBET_PLATFORM_COMPAT_MACOS_H

#include <stddef.h>

extern char **environ;

#define st_mtim st_mtimespec
#define st_ctim st_ctimespec

char *secure_getenv(const char *name);
void *mempcpy(void *target, const void *source, size_t size);
void *memrchr(const void *bytes, int wanted, size_t size);

#endif
