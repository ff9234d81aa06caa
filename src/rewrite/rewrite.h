/* ONNX to ONNX passes. */
#ifndef RABBET_REWRITE_REWRITE_H
#define RABBET_REWRITE_REWRITE_H

#include "base/arena.h"
#include "platform/file.h"

typedef struct rewrite_settings {
    /** The backend runs rabbet's own operators, and speed passes are allowed. */
    bool own_operators;
    bool last_token;
} rewrite_settings;

enum {
    MOST_REWRITES = 8
};

typedef struct rewritten {
    /** The source itself if no pass changed it. External data stays where it was. */
    mapping model;
    const char *names[MOST_REWRITES];
    size_t count;
} rewritten;

/** The result lives in `memory`. */
rabbet_status rewrite_onnx(mapping source, const rewrite_settings *settings, arena *memory, rewritten *out,
                           rabbet_error *error);

#endif
