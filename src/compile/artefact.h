/* Getting a recipe's artefacts: from the cache, or by compiling. */
#ifndef RABBET_COMPILE_ARTEFACT_H
#define RABBET_COMPILE_ARTEFACT_H

#include "cache/locks.h"
#include "cache/store.h"
#include "compile/source.h"

typedef struct artefact {
    cache_entry entry;
    /** "hit", "miss" or "off". */
    const char *outcome;
    /** As in rabbet_model_info. */
    const char *miss_reason;
    /** The folder is not the cache's, and is removed once it has been loaded. */
    bool temporary;
    /** Held while a temporary folder lies in the cache's staging. */
    key_lock lock;
    /** A temporary folder that lies elsewhere, as it always does for a backend that reads its files late. */
    scratch_folder scratch;
} artefact;

/**
 * A crash that the cache remembers is repeated without compiling, and with `recall_refusal` so is any refusal. Close
 * the artefact even after a failure.
 */
rabbet_status artefact_obtain(model_source *source, const compile_environment *environment, backend *vendor,
                              json_t *recipe, bool recall_refusal, artefact *out_artefact, rabbet_error *error);

/** After a load has failed: whether that is because somebody removed the entry's files since they were found. */
bool artefact_was_deleted(const artefact *result, const char *cache_dir);

/** Leaves the entry's hold alone if the caller has taken it. */
void artefact_close(artefact *result);

#endif
