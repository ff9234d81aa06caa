/* The inside of a fitted adapter. */
#ifndef RABBET_RUNTIME_FITTED_H
#define RABBET_RUNTIME_FITTED_H

#include "adapter/fit.h"
#include "base/digest.h"

typedef struct fitted_entry {
    /** Why the adapter does not fit the entry; otherwise NULL. */
    const char *refusal;
    /** One for each input. Entries with the same LoRA inputs share the tensors, which the first of them owns. */
    fitted_input *inputs;
    bool owns_tensors;
    bool is_unscalable;
} fitted_entry;

struct rabbet_fitted_adapter {
    reference_count references;
    rabbet_model *model;
    /** From adapter_identity. */
    digest identity;
    arena memory;
    /** One for each of the model's. */
    fitted_entry *entries;
};

#endif
