/* Finding the convention that a Gated DeltaNet data folder was written in. */
#include "gdn/convention.h"

#include "base/error.h"
#include "gdn/check.h"
#include "kernels/gdn/reference.h"
#include "tensor/tensor.h"

#include <math.h>

/* Multiplies `actual` by the factor that brings it nearest to `expected`, and returns that. */
static double rescale(rabbet_tensor *actual, const rabbet_tensor *expected) {
    float *got = actual->data;
    const float *wanted = expected->data;
    size_t count = tensor_element_count(actual);
    double products = 0, squares = 0;
    for (size_t i = 0; i < count; i++) {
        products += (double)got[i] * wanted[i];
        squares += (double)got[i] * got[i];
    }
    for (size_t i = 0; i < count; i++)
        got[i] = (float)(got[i] * products / squares);
    return products / squares;
}

/* Spends the data's state. The scale changes the output alone, so it is solved for rather than searched. */
static rabbet_status fit_scale(gdn_data *data, rabbet_tensor *output, double max_error, gdn_fit *fit,
                               rabbet_error *error) {
    rabbet_gdn_call call = gdn_data_call(data, 0, data->sizes.tokens, data->parts[GDN_STATE]->data, output->data);
    TRY(gdn_reference(&call, error));
    if (!gdn_compare(data->parts[GDN_STATE], data->parts[GDN_NEW_STATE], max_error).passed)
        return RABBET_OK;
    const rabbet_tensor *expected = data->parts[GDN_OUTPUT];
    fit->found = gdn_compare(output, expected, max_error).passed;
    if (!fit->found) {
        double stated = fit->convention.scale != 0 ? fit->convention.scale : 1 / sqrt((double)data->sizes.head_size);
        fit->convention.scale = stated * rescale(output, expected);
        fit->found = fit->convention.scale > 0 && gdn_compare(output, expected, max_error).passed;
    }
    return RABBET_OK;
}

static rabbet_status try_convention(gdn_folder folder, double max_error, gdn_fit *fit, rabbet_error *error) {
    folder.convention = fit->convention;
    gdn_data data;
    rabbet_tensor *output = NULL;
    rabbet_status status = gdn_data_read(&folder, &data, error);
    if (status == RABBET_OK)
        status = tensor_clone(data.parts[GDN_OUTPUT], &output, error);
    if (status == RABBET_OK)
        status = fit_scale(&data, output, max_error, fit, error);
    rabbet_tensor_release(output);
    gdn_data_release(&data);
    return status;
}

rabbet_status gdn_find_convention(const gdn_folder *folder, double max_error, gdn_fit *out_fit, rabbet_error *error) {
    enum {
        OTHER_DECAY = 1,
        OTHER_ORDER = 2
    };
    *out_fit = (gdn_fit){0};
    for (unsigned changes = 0; changes <= (OTHER_DECAY | OTHER_ORDER) && !out_fit->found; changes++) {
        out_fit->convention = folder->convention;
        out_fit->convention.decay_is_multiplier ^= (changes & OTHER_DECAY) != 0;
        out_fit->convention.state_is_transposed ^= (changes & OTHER_ORDER) != 0;
        TRY(try_convention(*folder, max_error, out_fit, error));
    }
    return RABBET_OK;
}
