/* Why the cache lacks an entry, judged by what was compiled from the same source before. */
#ifndef RABBET_COMPILE_MISS_H
#define RABBET_COMPILE_MISS_H

#include "compile/source.h"

/** One of the fixed phrases of rabbet_model_info's `miss_reason`, or NULL if the source is not known. */
const char *miss_explain(const char *cache_dir, const model_source *source, json_t *recipe, const digest *key);

/** Notes an entry that has been stored. */
void miss_note_entry(const char *cache_dir, const model_source *source, json_t *recipe, const digest *key);

#endif
