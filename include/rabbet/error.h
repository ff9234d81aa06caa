/* Errors: a code for programs and a sentence for people. */
#ifndef RABBET_ERROR_H
#define RABBET_ERROR_H

#include "rabbet/version.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Each code and its name. The list grows only at the end. */
#define RABBET_STATUS_LIST(X)                            \
    X(RABBET_OK, "ok")                                   \
    X(RABBET_INVALID_ARGUMENT, "invalid_argument")       \
    X(RABBET_NOT_FOUND, "not_found")                     \
    X(RABBET_UNSUPPORTED, "unsupported")                 \
    X(RABBET_BACKEND_UNAVAILABLE, "backend_unavailable") \
    X(RABBET_WORKER_UNAVAILABLE, "worker_unavailable")   \
    X(RABBET_CORRUPT_DATA, "corrupt_data")               \
    X(RABBET_CORRUPT_METADATA, "corrupt_metadata")       \
    X(RABBET_CORRUPT_MODEL, "corrupt_model")             \
    X(RABBET_TENSOR_MISMATCH, "tensor_mismatch")         \
    X(RABBET_COMPILE_FAILED, "compile_failed")           \
    X(RABBET_COMPILE_CRASHED, "compile_crashed")         \
    X(RABBET_CANCELLED, "cancelled")                     \
    X(RABBET_TIMED_OUT, "timed_out")                     \
    X(RABBET_LIMIT_EXCEEDED, "limit_exceeded")           \
    X(RABBET_CACHE_WRITE_FAILED, "cache_write_failed")   \
    X(RABBET_CACHE_UNAVAILABLE, "cache_unavailable")     \
    X(RABBET_RUN_FAILED, "run_failed")                   \
    X(RABBET_OUT_OF_MEMORY, "out_of_memory")             \
    X(RABBET_SYSTEM_ERROR, "system_error")               \
    X(RABBET_STATE_LOST, "state_lost")                   \
    X(RABBET_ADAPTER_MISMATCH, "adapter_mismatch")

#define RABBET_STATUS_CODE(code, name) code,
typedef enum rabbet_status {
    RABBET_STATUS_LIST(RABBET_STATUS_CODE)
} rabbet_status;
#undef RABBET_STATUS_CODE

/**
 * The caller owns this struct, usually on its stack; there is nothing to free. A call that fails fills it in. After a
 * call that succeeds, its contents mean nothing. Every function accepts NULL in its place.
 */
typedef struct rabbet_error {
    rabbet_status status;
    /** May quote a model or a vendor, so escape it before it reaches a terminal. */
    char message[2044];
} rabbet_error;

/** A fixed name such as "not_found". */
RABBET_API const char *rabbet_status_name(rabbet_status status);

#ifdef __cplusplus
}
#endif

#endif
