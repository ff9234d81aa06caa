/* Gated DeltaNet as tasks, for callers that bring their own threads. */
#ifndef RABBET_KERNELS_GDN_GDN_H
#define RABBET_KERNELS_GDN_GDN_H

#include "rabbet/gdn.h"

/** Copies a call, fills in its defaults and checks it. */
rabbet_status gdn_prepare(const rabbet_gdn_call *given, rabbet_gdn_call *out_call, rabbet_error *error);

/** Tasks are independent, and may run in any order on any threads. Task `i` is value head `i` of the whole batch. */
static inline size_t gdn_task_count(const rabbet_gdn_call *prepared) {
    return prepared->batch * prepared->value_heads;
}

/** Sets the floating-point mode that it needs, and restores it. */
void gdn_run_task(const rabbet_gdn_call *prepared, size_t task);

enum {
    /*
     * Neighbouring heads share each token's pages. If all heads take this many tokens, a whole number of chunks, before
     * any goes on, those pages are still in the TLB however long the sequence is.
     */
    GDN_STRETCH_TOKENS = 528
};

/** The part of a task from `first_token`, a multiple of GDN_STRETCH_TOKENS. The parts give the bits of the whole. */
void gdn_run_stretch(const rabbet_gdn_call *prepared, size_t task, size_t first_token);

#endif
