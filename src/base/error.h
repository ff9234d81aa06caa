/* Filling in errors and passing them up. Only source files include this, so its short names stay out of headers. */
#ifndef RABBET_BASE_ERROR_H
#define RABBET_BASE_ERROR_H

#include "rabbet/error.h"

__attribute__((format(printf, 3, 4))) void error_set(rabbet_error *error, rabbet_status status, const char *format,
                                                     ...);

/** Appends the system's words for errno, and picks the status from it. */
__attribute__((format(printf, 2, 3))) rabbet_status error_set_system(rabbet_error *error, const char *format, ...);

/** Puts a phrase and a colon before the message. */
__attribute__((format(printf, 3, 4))) void error_prefix(rabbet_error *error, rabbet_status status, const char *format,
                                                        ...);

/** Hands a failure that was recorded in `cause` to the caller's `error`, which may be NULL. */
rabbet_status error_forward(rabbet_error *error, rabbet_status status, const rabbet_error *cause);

/** The status with this name, or `otherwise`. */
rabbet_status status_from_name(const char *name, rabbet_status otherwise);

static inline rabbet_status never_ok(rabbet_status status) {
    return status == RABBET_OK ? RABBET_SYSTEM_ERROR : status;
}

/* Macros, so that the compiler and the analyser can see that the result is a failure. */
#define fail(error, status, ...) (error_set(error, status, __VA_ARGS__), status)
#define fail_within(error, status, ...) (error_prefix(error, status, __VA_ARGS__), status)
#define fail_system(error, ...) never_ok(error_set_system(error, __VA_ARGS__))
#define fail_memory(error) fail(error, RABBET_OUT_OF_MEMORY, "out of memory")

#define TRY(call)                          \
    do {                                   \
        rabbet_status try_status = (call); \
        if (try_status != RABBET_OK)       \
            return try_status;             \
    } while (0)

#endif
