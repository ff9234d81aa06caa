/* The memory that LiteRT sees for one input or output. */
#ifndef RABBET_BACKENDS_LITERT_BUFFER_H
#define RABBET_BACKENDS_LITERT_BUFFER_H

#include "backends/litert/litert.h"

/** Zero is empty. */
typedef struct litert_buffer {
    /** What the vendor is given: the caller's memory, or `own`. */
    rabbet_tensor view;
    int64_t shape[LRT_MAX_RANK];
    lrt_buffer *wrapped;
    rabbet_tensor *own;
} litert_buffer;

/** The vendor's form of a shape. It fails for one that the vendor cannot hold. */
rabbet_status litert_layout_of(const rabbet_tensor *tensor, lrt_layout *out_layout, rabbet_error *error);

/** Uses the tensor's memory if it has any and the vendor can take it. Otherwise the view is over memory of its own. */
rabbet_status litert_buffer_set(const lrt_api *api, litert_buffer *buffer, const rabbet_tensor *tensor,
                                rabbet_error *error);

/** Makes the view one over memory of its own, at least as large as `like`. It never shrinks. */
rabbet_status litert_buffer_reserve(const lrt_api *api, litert_buffer *buffer, const rabbet_tensor *like,
                                    rabbet_error *error);

void litert_buffer_clear(const lrt_api *api, litert_buffer *buffer);

#endif
