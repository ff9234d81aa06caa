/* A panel: as many neighbouring columns of a state as a row of registers holds. No column depends on another. */
#ifndef RABBET_KERNELS_GDN_PANEL_H
#define RABBET_KERNELS_GDN_PANEL_H

#include "kernels/gdn/variants.h"
#include "kernels/vector.h"

typedef struct panel {
    size_t first_column;
    /** A constant wherever it is used, once that has been inlined. */
    size_t vectors;
    /** The columns that each vector covers. It is below LANES only in a last panel of one vector. */
    size_t lanes;
} panel;

/** A panel has `vectors` vectors where that many fit, and otherwise one. */
static inline bool panel_is_wide(const gdn_head *head, size_t column, size_t vectors) {
    return column + vectors * LANES <= head->call->value_size;
}

static inline size_t panel_end(const gdn_head *head, size_t column, size_t vectors) {
    return column + (panel_is_wide(head, column, vectors) ? vectors : 1) * LANES;
}

/** Calls `body(the panel at column, head, ...)`, which is compiled once for each width. */
#define ON_PANEL(body, vectors, column, head, ...)                    \
    (panel_is_wide(head, column, vectors)                             \
         ? (body)((panel){column, vectors, LANES}, head, __VA_ARGS__) \
         : (body)((panel){column, 1, (head)->call->value_size - (column)}, head, __VA_ARGS__))

TARGET static ALWAYS_INLINE vector panel_load(panel columns, const float *row, size_t index) {
    return load_up_to(row + columns.first_column + index * LANES, columns.lanes);
}

/** Keeps GCC from folding the load into each of its uses, which would read the memory once for each. */
TARGET static ALWAYS_INLINE vector panel_load_once(panel columns, const float *row, size_t index) {
    if (columns.lanes < LANES)
        return panel_load(columns, row, index);
    return *(const volatile unaligned_vector *)(row + columns.first_column + index * LANES);
}

TARGET static ALWAYS_INLINE void panel_store(panel columns, float *row, size_t index, vector values) {
    store_up_to(row + columns.first_column + index * LANES, values, columns.lanes);
}

#endif
