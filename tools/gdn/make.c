/* Making a Gated DeltaNet data folder, with inputs like those inside a trained model. */
#include "gdn/make.h"

#include "base/error.h"
#include "base/random.h"
#include "kernels/gdn/reference.h"
#include "tensor/tensor.h"

#include <math.h>
#include <string.h>

/* Decay is slow, so that the first state still counts many tokens later. */
static const struct {
    double least, most;
} ranges[] = {
    [GDN_QUERY] = {-1, 1},   [GDN_KEY] = {-1, 1},     [GDN_VALUE] = {-1, 1},
    [GDN_DECAY] = {-0.1, 0}, [GDN_BETA] = {0.1, 0.9}, [GDN_STATE] = {-0.5, 0.5},
};

/* Keys longer than 1 can make the state grow without bound. */
static void normalize_heads(const gdn_sizes *sizes, float *values) {
    for (size_t row = 0; row < sizes->tokens * sizes->heads; row++, values += sizes->head_size) {
        double squares = 1e-6;
        for (size_t i = 0; i < sizes->head_size; i++)
            squares += (double)values[i] * values[i];
        for (size_t i = 0; i < sizes->head_size; i++)
            values[i] = (float)(values[i] / sqrt(squares));
    }
}

static void fill_inputs(gdn_data *data, uint64_t seed) {
    for (gdn_part part = 0; part < GDN_OUTPUT; part++) {
        float *values = data->parts[part]->data;
        for (size_t i = 0, count = tensor_element_count(data->parts[part]); i < count; i++)
            values[i] = (float)(ranges[part].least + (ranges[part].most - ranges[part].least) * next_fraction(&seed));
    }
    normalize_heads(&data->sizes, data->parts[GDN_QUERY]->data);
    normalize_heads(&data->sizes, data->parts[GDN_KEY]->data);
}

static rabbet_status make(const gdn_folder *folder, uint64_t seed, gdn_data *data, rabbet_error *error) {
    TRY(gdn_data_create(&folder->sizes, data, error));
    fill_inputs(data, seed);
    rabbet_tensor *new_state = data->parts[GDN_NEW_STATE];
    memcpy(new_state->data, data->parts[GDN_STATE]->data, new_state->byte_size);
    rabbet_gdn_call call = gdn_data_call(data, 0, data->sizes.tokens, new_state->data, data->parts[GDN_OUTPUT]->data);
    TRY(gdn_reference(&call, error));
    return gdn_data_write(folder, data, error);
}

rabbet_status gdn_make_folder(const gdn_folder *folder, uint64_t seed, rabbet_error *error) {
    gdn_data data;
    rabbet_status status = make(folder, seed, &data, error);
    gdn_data_release(&data);
    return status;
}
