/* Converting inputs and outputs between two models. */
#include "analysis/bridge.h"

#include "base/error.h"
#include "base/sized.h"
#include "base/text.h"
#include "kernels/layout/layout.h"
#include "tensor/dtype.h"
#include "tensor/element.h"
#include "tensor/staging.h"

#include <math.h>
#include <string.h>

static rabbet_status check_side(const rabbet_preprocessing *side, rabbet_error *error) {
    if (side->layout && !text_in_list(side->layout, (const char *const[]){"nchw", "nhwc", NULL}))
        return fail(error, RABBET_INVALID_ARGUMENT, "a layout is '%.100s'; it must be nchw or nhwc", side->layout);
    TRY(list_check(side->mean, side->mean_count, "mean", error));
    TRY(list_check(side->std, side->std_count, "std", error));
    for (size_t i = 0; i < side->std_count; i++)
        if (side->std[i] == 0 || !isfinite(side->std[i]))
            return fail(error, RABBET_INVALID_ARGUMENT, "a std is %g; it must be finite, and not 0", side->std[i]);
    return RABBET_OK;
}

rabbet_status bridge_check(const rabbet_verify_options *options, rabbet_error *error) {
    for (size_t i = 0; i < options->output_map_count; i++)
        if (!options->output_map || !options->output_map[i].key || !options->output_map[i].value)
            return fail(error, RABBET_INVALID_ARGUMENT, "the map of outputs needs two names in each pair");
    TRY(check_side(options->preprocessing, error));
    return check_side(options->against_preprocessing, error);
}

/* Of the model's first image. */
static bool has_channels_last(const rabbet_preprocessing *side, const signature *ports) {
    for (size_t i = 0; !side->layout && i < ports->inputs.count; i++) {
        const rabbet_port *input = ports->inputs.ports[i];
        if (input->rank == 4)
            return port_has_channels_last(input);
    }
    return text_equal(side->layout, "nhwc");
}

/* For float32 of rank 4. It replaces the tensor. */
static rabbet_status move_channels(rabbet_tensor **tensor, bool to_last, rabbet_error *error) {
    const int64_t *from = (*tensor)->shape;
    const int64_t *shape =
        to_last ? (int64_t[]){from[0], from[2], from[3], from[1]} : (int64_t[]){from[0], from[3], from[1], from[2]};
    const int64_t *nchw = to_last ? from : shape;
    layout_shape image = {(size_t)nchw[0], (size_t)nchw[1], (size_t)nchw[2], (size_t)nchw[3], sizeof(float)};
    layout first = layout_nchw(image.channels, 0);
    layout last = layout_nhwc(image.channels, 0);
    rabbet_tensor *moved;
    TRY(tensor_create(RABBET_FLOAT32, 4, shape, &moved, error));
    if (moved->byte_size)
        layout_copy(&image, to_last ? first : last, (*tensor)->data, to_last ? last : first, moved->data, 0);
    rabbet_tensor_release(*tensor);
    *tensor = moved;
    return RABBET_OK;
}

static rabbet_status normalize(rabbet_tensor *tensor, const rabbet_preprocessing *side, bool channels_last,
                               rabbet_error *error) {
    size_t axis = channels_last || tensor->rank < 3 ? tensor->rank - 1 : 1;
    size_t channels = tensor->rank ? (size_t)tensor->shape[axis] : 1;
    size_t run = 1;
    if ((side->mean_count > 1 && side->mean_count != channels) || (side->std_count > 1 && side->std_count != channels))
        return fail(error, RABBET_TENSOR_MISMATCH, "%s has %zu channels, so a mean or a std needs 1 value or that many",
                    tensor_format(tensor).text, channels);
    for (size_t later = axis + 1; tensor->rank && later < tensor->rank; later++)
        run *= (size_t)tensor->shape[later];
    float *values = tensor->data;
    for (size_t i = 0, count = tensor_element_count(tensor); i < count; i++) {
        double mean = side->mean_count ? side->mean[i / run % channels % side->mean_count] : 0;
        values[i] =
            (float)((values[i] - mean) / (side->std_count ? side->std[i / run % channels % side->std_count] : 1));
    }
    return RABBET_OK;
}

static bool is_preprocessed(const rabbet_preprocessing *side) {
    return side->mean_count || side->std_count;
}

/* What the port's file says, with its numbers in `room`. */
static rabbet_preprocessing stored_in(const rabbet_port *info, double room[2][MOST_PIXEL_CHANNELS]) {
    for (size_t i = 0; i < info->mean_count; i++) {
        room[0][i] = info->mean[i];
        room[1][i] = info->std[i];
    }
    return (rabbet_preprocessing){
        .mean = room[0], .mean_count = info->mean_count, .std = room[1], .std_count = info->mean_count};
}

/* Integers that nothing changes stay integers. Floats for a quantised port are real values, which a session quantises.
 */
static rabbet_status convert_input(const bridge *sides, bool for_other, const rabbet_port *own, const rabbet_port *info,
                                   const rabbet_tensor *raw, rabbet_tensor **out_tensor, rabbet_error *error) {
    const rabbet_preprocessing *side =
        for_other ? sides->options->against_preprocessing : sides->options->preprocessing;
    bool is_pixels = staging_takes_pixels(own, raw, NULL);
    bool from_last = is_pixels || has_channels_last(sides->options->preprocessing, sides->own);
    bool to_last = has_channels_last(side, for_other ? sides->other : sides->own);
    bool is_index = dtype_is_exact(raw->dtype) && rabbet_dtype_bits(raw->dtype) > 16;
    bool moves = raw->rank == 4 && from_last != to_last;
    /* Raw pixels are normalised as a model's own file says. The source of a converted model takes the same values. */
    double room[2][MOST_PIXEL_CHANNELS];
    rabbet_preprocessing stored = stored_in(info->mean_count || !is_pixels ? info : own, room);
    if (!is_preprocessed(side) && (is_pixels || is_preprocessed(sides->options->preprocessing)))
        side = is_preprocessed(&stored) ? &stored : side;
    if (is_index || (!moves && !is_preprocessed(side) && !for_other))
        return raw->dtype == info->dtype || !is_index ? tensor_clone(raw, out_tensor, error)
                                                      : tensor_convert(raw, info->dtype, out_tensor, error);
    bool takes_real =
        !dtype_is_exact(info->dtype) || (info->channel_count && (is_preprocessed(side) || !dtype_is_exact(raw->dtype)));
    /* With no word on what the other model takes, it takes what this one's integers stand for. */
    bool dequantises = takes_real && !is_preprocessed(side) && !is_preprocessed(sides->options->preprocessing);
    TRY(tensor_to_real(dequantises ? own : NULL, raw, out_tensor, error));
    TRY(normalize(*out_tensor, side, from_last, error));
    if (moves)
        TRY(move_channels(out_tensor, to_last, error));
    if (takes_real && info->dtype != RABBET_FLOAT64)
        return RABBET_OK;
    rabbet_tensor *real = *out_tensor;
    rabbet_status status = tensor_convert(real, info->dtype, out_tensor, error);
    rabbet_tensor_release(real);
    return status;
}

/* By name; and those that are left, in order. */
static rabbet_status find_partner(const port_list *own, const port_list *others, size_t index, const char *role,
                                  const rabbet_port **out_port, rabbet_error *error) {
    size_t found = port_list_find(others, own->ports[index]->name);
    if (found == PORT_NOT_FOUND && own->count != others->count)
        return fail(error, RABBET_TENSOR_MISMATCH, "the other model has no %s '%s', and has %zu of them, not %zu", role,
                    own->ports[index]->name, others->count, own->count);
    size_t earlier = 0;
    for (size_t i = 0; found == PORT_NOT_FOUND && i < index; i++)
        earlier += port_list_find(others, own->ports[i]->name) == PORT_NOT_FOUND;
    for (size_t i = 0; found == PORT_NOT_FOUND && i < others->count; i++)
        if (port_list_find(own, others->ports[i]->name) == PORT_NOT_FOUND && earlier-- == 0)
            found = i;
    *out_port = others->ports[found == PORT_NOT_FOUND ? index : found];
    return RABBET_OK;
}

rabbet_status bridge_inputs(const bridge *sides, bool for_other, const tensor_set *raw, tensor_set *inputs,
                            rabbet_error *error) {
    const port_list *ports = &sides->own->inputs;
    tensor_set_clear(inputs);
    for (size_t i = 0; i < ports->count; i++) {
        const rabbet_port *info = ports->ports[i];
        const rabbet_tensor *value = tensor_set_find(raw, info->name);
        rabbet_tensor *converted = NULL;
        if (!value)
            continue;
        if (for_other)
            TRY(find_partner(ports, &sides->other->inputs, i, "input", &info, error));
        rabbet_status status = convert_input(sides, for_other, ports->ports[i], info, value, &converted, error);
        if (status != RABBET_OK) {
            rabbet_tensor_release(converted);
            return fail_within(error, status, "input '%s'", info->name);
        }
        TRY(tensor_set_take(inputs, info->name, converted, error));
    }
    return RABBET_OK;
}

/* Converters add and drop axes of size 1. */
static bool differ_only_in_ones(const rabbet_tensor *a, const rabbet_tensor *b) {
    for (size_t i = 0, j = 0;; i++, j++) {
        while (i < a->rank && a->shape[i] == 1)
            i++;
        while (j < b->rank && b->shape[j] == 1)
            j++;
        if (i == a->rank || j == b->rank || a->shape[i] != b->shape[j])
            return i == a->rank && j == b->rank;
    }
}

static rabbet_status convert_output(const bridge *sides, const rabbet_tensor *own, const rabbet_port *info,
                                    const rabbet_tensor *other, rabbet_tensor **out_tensor, rabbet_error *error) {
    bool own_last = has_channels_last(sides->options->preprocessing, sides->own);
    bool other_last = has_channels_last(sides->options->against_preprocessing, sides->other);
    if (dtype_is_exact(other->dtype) && !info->channel_count)
        TRY(tensor_clone(other, out_tensor, error));
    else
        TRY(tensor_to_real(info, other, out_tensor, error));
    bool fits_moved = own->rank == 4 && other->rank == 4 &&
                      own->shape[own_last ? 3 : 1] == other->shape[other_last ? 3 : 1] &&
                      own->shape[own_last ? 1 : 2] == other->shape[other_last ? 1 : 2];
    if (own_last != other_last && fits_moved && (*out_tensor)->dtype == RABBET_FLOAT32)
        TRY(move_channels(out_tensor, own_last, error));
    if (differ_only_in_ones(own, *out_tensor))
        tensor_reshape(*out_tensor, own->rank, own->shape);
    return RABBET_OK;
}

rabbet_status bridge_outputs(const bridge *sides, const tensor_set *outputs, const tensor_set *others,
                             tensor_set *expected, rabbet_error *error) {
    const rabbet_verify_options *options = sides->options;
    tensor_set_clear(expected);
    for (size_t i = 0; i < (options->output_map_count ? options->output_map_count : sides->own->outputs.count); i++) {
        size_t own = i;
        size_t other;
        const rabbet_port *info;
        if (options->output_map_count) {
            TRY(port_list_require(&sides->own->outputs, "output", options->output_map[i].key, &own, error));
            TRY(port_list_require(&sides->other->outputs, "output", options->output_map[i].value, &other, error));
            info = sides->other->outputs.ports[other];
        } else {
            TRY(find_partner(&sides->own->outputs, &sides->other->outputs, i, "output", &info, error));
        }
        const char *name = sides->own->outputs.ports[own]->name;
        const rabbet_tensor *mine = tensor_set_find(outputs, name);
        const rabbet_tensor *theirs = tensor_set_find(others, info->name);
        rabbet_tensor *converted = NULL;
        rabbet_status status = mine && theirs ? convert_output(sides, mine, info, theirs, &converted, error)
                                              : fail(error, RABBET_RUN_FAILED, "output '%s' is missing", name);
        if (status != RABBET_OK)
            rabbet_tensor_release(converted);
        TRY(status);
        TRY(tensor_set_take(expected, name, converted, error));
    }
    return RABBET_OK;
}
