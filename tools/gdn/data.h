/* A folder of inputs and expected results for Gated DeltaNet. docs/gated-deltanet.md defines it. */
#ifndef RABBET_TOOLS_GDN_DATA_H
#define RABBET_TOOLS_GDN_DATA_H

#include "rabbet/gdn.h"
#include "rabbet/tensor.h"

/** The inputs, then the results. */
typedef enum gdn_part {
    GDN_QUERY,
    GDN_KEY,
    GDN_VALUE,
    GDN_DECAY,
    GDN_BETA,
    GDN_STATE,
    GDN_OUTPUT,
    GDN_NEW_STATE,
    GDN_PART_COUNT,
} gdn_part;

/** Of a model's port, and of a file less its ".f32". */
extern const char *const gdn_part_names[GDN_PART_COUNT];

typedef struct gdn_sizes {
    size_t tokens;
    size_t heads;
    size_t head_size;
    bool decay_per_head;
} gdn_sizes;

/** How files differ from ONNX's LinearAttention. Zero is no difference. */
typedef struct gdn_convention {
    bool decay_is_multiplier;
    /** A state is [value, key]. */
    bool state_is_transposed;
    double scale;
} gdn_convention;

typedef struct gdn_folder {
    const char *path;
    /** Reading finds `decay_per_head` from the files, and `tokens` too if that is 0. */
    gdn_sizes sizes;
    gdn_convention convention;
} gdn_folder;

/** Always in ONNX's convention. Zero is empty, and it needs releasing even after a failure. */
typedef struct gdn_data {
    gdn_sizes sizes;
    rabbet_tensor *parts[GDN_PART_COUNT];
} gdn_data;

/** [tokens, heads, head_size or 1], or [heads, head_size, head_size] for a state. */
typedef struct gdn_shape {
    int64_t sizes[3];
} gdn_shape;

gdn_shape gdn_part_shape(const gdn_sizes *sizes, gdn_part part);

/** All zeros. */
rabbet_status gdn_data_create(const gdn_sizes *sizes, gdn_data *out_data, rabbet_error *error);
rabbet_status gdn_data_read(const gdn_folder *folder, gdn_data *out_data, rabbet_error *error);
/** Replaces the folder's files. It converts `data` in place, which is then fit only for release. */
rabbet_status gdn_data_write(const gdn_folder *folder, gdn_data *data, rabbet_error *error);
void gdn_data_release(gdn_data *data);

/** A call on `count` tokens from `first`. `output` has room for all the data's tokens. */
rabbet_gdn_call gdn_data_call(const gdn_data *data, size_t first, size_t count, float *state, float *output);

#endif
