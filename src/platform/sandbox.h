/* Confining the calling process for good. */
#ifndef RABBET_PLATFORM_SANDBOX_H
#define RABBET_PLATFORM_SANDBOX_H

#include "rabbet/error.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct sandbox_policy {
    const char *const *readable;
    size_t readable_count;
    /** A shared library that may load those beside it, or NULL. Its folder can be listed. */
    const char *library;
    /** A folder in which plain files may be made, or NULL. */
    const char *writable;
    /** Beyond what the process has mapped already. */
    uint64_t memory_bytes;
    /** For one file; a larger write raises SIGXFSZ. */
    uint64_t file_bytes;
} sandbox_policy;

typedef struct sandbox_outcome {
    /** Landlock limits which files can be opened. */
    bool files;
    /** seccomp limits which system calls can be made. */
    bool system_calls;
} sandbox_outcome;

/** Applies what the kernel has. It fails if the kernel has a mechanism and applying it goes wrong. */
rabbet_status sandbox_enter(const sandbox_policy *policy, sandbox_outcome *out_outcome, rabbet_error *error);

#endif
