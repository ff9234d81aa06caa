/* What a backend must be able to do to open a source. A program or a blob was compiled already, which decides that. */
#ifndef RABBET_COMPILE_TARGET_H
#define RABBET_COMPILE_TARGET_H

#include "compile/source.h"

typedef struct source_target {
    /** The format that the backend must take. */
    const char *format;
    /** NULL if the source leaves the choice to the caller. */
    const char *device;
} source_target;

/** For a listing: each entry's target, if the format has them, and otherwise null. NULL when memory has run out. */
json_t *targets_to_json(const description *model);

/** `source` is identified, and `choices` are from recipe_from_options. The target borrows from both. */
rabbet_status target_choose(const model_source *source, const json_t *choices, source_target *out_target,
                            rabbet_error *error);

#endif
