/* Bytes under a name: a compile spec, or a program's named data. They need not be text, nor end with a NUL. */
#ifndef RABBET_FORMATS_NAMED_BYTES_H
#define RABBET_FORMATS_NAMED_BYTES_H

#include "platform/file.h"

typedef struct named_bytes {
    const char *name;
    mapping bytes;
} named_bytes;

#endif
