/* The functions of glibc's that rabbet uses and macOS lacks. */
#include "platform/compat_macos.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

char *secure_getenv(const char *name) {
    return issetugid() ? NULL : getenv(name);
}

void *mempcpy(void *target, const void *source, size_t size) {
    return (char *)memcpy(target, source, size) + size;
}

void *memrchr(const void *bytes, int wanted, size_t size) {
    const unsigned char *start = bytes;
    while (size--)
        if (start[size] == (unsigned char)wanted)
            return (void *)(start + size);
    return NULL;
}
