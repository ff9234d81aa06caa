/* Reading and writing a Gated DeltaNet data folder, and converting between its convention and ONNX's. */
#include "gdn/data.h"

#include "base/error.h"
#include "gdn/sizes.h"
#include "platform/file.h"
#include "platform/folder.h"
#include "tensor/tensor.h"

#include <float.h>
#include <math.h>
#include <string.h>

const char *const gdn_part_names[GDN_PART_COUNT] = {
    "query", "key", "value", "decay", "beta", "state", "output", "new_state",
};

gdn_shape gdn_part_shape(const gdn_sizes *sizes, gdn_part part) {
    int64_t heads = (int64_t)sizes->heads, head_size = (int64_t)sizes->head_size;
    if (part == GDN_STATE || part == GDN_NEW_STATE)
        return (gdn_shape){{heads, head_size, head_size}};
    bool one_per_head = part == GDN_BETA || (part == GDN_DECAY && sizes->decay_per_head);
    return (gdn_shape){{(int64_t)sizes->tokens, heads, one_per_head ? 1 : head_size}};
}

rabbet_status gdn_data_create(const gdn_sizes *sizes, gdn_data *out_data, rabbet_error *error) {
    *out_data = (gdn_data){.sizes = *sizes};
    for (gdn_part part = 0; part < GDN_PART_COUNT; part++) {
        gdn_shape shape = gdn_part_shape(sizes, part);
        TRY(tensor_create(RABBET_FLOAT32, 3, shape.sizes, &out_data->parts[part], error));
    }
    return RABBET_OK;
}

void gdn_data_release(gdn_data *data) {
    for (gdn_part part = 0; part < GDN_PART_COUNT; part++)
        rabbet_tensor_release(data->parts[part]);
    *data = (gdn_data){0};
}

static void transpose_states(const gdn_sizes *sizes, float *state) {
    size_t size = sizes->head_size;
    for (size_t head = 0; head < sizes->heads; head++, state += size * size) {
        for (size_t row = 0; row < size; row++) {
            for (size_t column = 0; column < row; column++) {
                float below = state[row * size + column];
                state[row * size + column] = state[column * size + row];
                state[column * size + row] = below;
            }
        }
    }
}

/* Finite for a multiplier of 0, since not every model can take an infinity. */
static float log_decay(float multiplier) {
    return logf(multiplier == 0 ? FLT_MIN : multiplier);
}

typedef enum direction {
    FROM_FILES,
    TO_FILES,
} direction;

/* The output is linear in the query, so another scale is the usual one with a scaled query. */
static void convert(gdn_data *data, const gdn_convention *convention, direction way) {
    if (convention->decay_is_multiplier) {
        float *decay = data->parts[GDN_DECAY]->data;
        for (size_t i = 0, count = tensor_element_count(data->parts[GDN_DECAY]); i < count; i++)
            decay[i] = way == FROM_FILES ? log_decay(decay[i]) : expf(decay[i]);
    }
    if (convention->state_is_transposed) {
        transpose_states(&data->sizes, data->parts[GDN_STATE]->data);
        transpose_states(&data->sizes, data->parts[GDN_NEW_STATE]->data);
    }
    if (convention->scale != 0) {
        double ratio = convention->scale * sqrt((double)data->sizes.head_size);
        float *query = data->parts[GDN_QUERY]->data;
        for (size_t i = 0, count = tensor_element_count(data->parts[GDN_QUERY]); i < count; i++)
            query[i] = (float)(way == FROM_FILES ? query[i] * ratio : query[i] / ratio);
    }
}

static rabbet_status read_files(const gdn_folder *folder, mapping *files, gdn_data *data, rabbet_error *error) {
    size_t file_sizes[GDN_PART_COUNT];
    for (gdn_part part = 0; part < GDN_PART_COUNT; part++) {
        path_buffer path;
        TRY(path_format(&path, error, "%s/%s.f32", folder->path, gdn_part_names[part]));
        TRY(file_map_path(path.text, &files[part], error));
        file_sizes[part] = files[part].size;
    }
    gdn_sizes sizes;
    TRY(gdn_sizes_of_files(folder, file_sizes, &sizes, error));
    TRY(gdn_data_create(&sizes, data, error));
    for (gdn_part part = 0; part < GDN_PART_COUNT; part++)
        memcpy(data->parts[part]->data, files[part].bytes, files[part].size);
    convert(data, &folder->convention, FROM_FILES);
    return RABBET_OK;
}

rabbet_status gdn_data_read(const gdn_folder *folder, gdn_data *out_data, rabbet_error *error) {
    *out_data = (gdn_data){0};
    mapping files[GDN_PART_COUNT] = {0};
    rabbet_status status = read_files(folder, files, out_data, error);
    for (gdn_part part = 0; part < GDN_PART_COUNT; part++)
        file_unmap(&files[part]);
    return status;
}

rabbet_status gdn_data_write(const gdn_folder *folder, gdn_data *data, rabbet_error *error) {
    TRY(folder_make(folder->path, FOLDER_ORDINARY, error));
    convert(data, &folder->convention, TO_FILES);
    for (gdn_part part = 0; part < GDN_PART_COUNT; part++) {
        path_buffer path;
        TRY(path_format(&path, error, "%s/%s.f32", folder->path, gdn_part_names[part]));
        TRY(file_replace(path.text, data->parts[part]->data, data->parts[part]->byte_size, error));
    }
    return RABBET_OK;
}

static const float *at_token(const gdn_data *data, gdn_part part, size_t token) {
    const rabbet_tensor *tensor = data->parts[part];
    return (const float *)tensor->data + token * (size_t)(tensor->shape[1] * tensor->shape[2]);
}

rabbet_gdn_call gdn_data_call(const gdn_data *data, size_t first, size_t count, float *state, float *output) {
    const gdn_sizes *sizes = &data->sizes;
    return (rabbet_gdn_call){
        .struct_size = sizeof(rabbet_gdn_call),
        .decay_per_channel = !sizes->decay_per_head,
        .batch = 1,
        .tokens = count,
        .value_heads = sizes->heads,
        .key_size = sizes->head_size,
        .value_size = sizes->head_size,
        .query = at_token(data, GDN_QUERY, first),
        .key = at_token(data, GDN_KEY, first),
        .value = at_token(data, GDN_VALUE, first),
        .decay = at_token(data, GDN_DECAY, first),
        .beta = at_token(data, GDN_BETA, first),
        .state = state,
        .output = output + first * sizes->heads * sizes->head_size,
    };
}
