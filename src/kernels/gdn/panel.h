/* A panel: as many neighbouring columns of a state as a row of registers holds. No column depends on another. */
#ifndef RABBET_KERNELS_GDN_PANEL_H
#define RABBET_KERNELS_GDN_PANEL_H

#include "kernels/gdn/vector.h"

typedef struct panel {
    size_t first_column;
    /** A constant wherever it is used, once that has been inlined. */
    size_t vectors;
    /** The columns that each vector covers. It is below LANES only in a last panel of one vector. */
    size_t lanes;
} panel;

TARGET static ALWAYS_INLINE vector panel_load(panel columns, const float *row, size_t index) {
    return load_up_to(row + columns.first_column + index * LANES, columns.lanes);
}

TARGET static ALWAYS_INLINE void panel_store(panel columns, float *row, size_t index, vector values) {
    store_up_to(row + columns.first_column + index * LANES, values, columns.lanes);
}

#endif
