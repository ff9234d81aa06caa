/* Turning the methods of a .pte file into a plan. */
#ifndef RABBET_EXECUTORCH_LOWER_H
#define RABBET_EXECUTORCH_LOWER_H

#include "base/name_map.h"
#include "formats/executorch/pte.h"

/** What a step's delegate turned out to be. */
typedef struct imported_blob {
    size_t index;
    signature ports;
} imported_blob;

/** What the methods share. Zero is an empty one. */
typedef struct plan_builder {
    arena memory;
    json_t *cells;
    /** From what identifies a constant or a shared variable to the index of its cell, as a size_t. */
    name_map known;
    /** The data file, in parts that each start at a multiple of PLAN_DATA_ALIGNMENT. */
    mapping *parts;
    size_t part_count;
    size_t data_size;
    bool has_variables;
} plan_builder;

enum {
    PLAN_DATA_ALIGNMENT = 64
};

/** `method` has no obstacle. `blobs` has an item for each of its steps, which is NULL for a copy. */
rabbet_status lower_method(plan_builder *plan, const pte_method *method, const imported_blob *const *blobs,
                           json_t **out_method, rabbet_error *error);

void plan_builder_destroy(plan_builder *plan);

#endif
