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
    /** Files and folders. Each can be read or listed, with the shared libraries beside it or in it. */
    const char *const *libraries;
    size_t library_count;
    /** Adds what a GPU's or NPU's driver needs: its device files, the system's software, and more system calls. */
    bool drivers;
    /** A folder in which plain files may be made, or NULL. */
    const char *writable;
    /** Beyond what the process has already; see process_data_bytes. */
    uint64_t memory_bytes;
    /** For one file; a larger write raises SIGXFSZ. */
    uint64_t file_bytes;
} sandbox_policy;

typedef struct sandbox_outcome {
    /** Landlock limits which files can be opened. */
    bool files;
    /** seccomp limits which system calls can be made. */
    bool system_calls;
    /** What the process had mapped, which the memory limit is added to. */
    uint64_t data_bytes;
} sandbox_outcome;

/* Two steps, in this order. Each applies what the kernel has, and fails if applying that goes wrong. Drivers start
 * between them: the first step binds only threads that start after it, and the second binds all. */
rabbet_status sandbox_restrict_files(const sandbox_policy *policy, sandbox_outcome *outcome, rabbet_error *error);
rabbet_status sandbox_restrict_calls(const sandbox_policy *policy, sandbox_outcome *outcome, rabbet_error *error);

#endif
