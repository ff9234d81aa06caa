/* Holding the file's ports against the runtime's, and adding what the file leaves out. */
#include "backends/rknn/rockchip.h"
#include "base/error.h"
#include "tensor/signature.h"

#include <stdio.h>
#include <string.h>

/* The file's shape would be the runtime's with its batch divided by `batches`. */
static bool has_shape_of(const rabbet_backend_model *model, const shape_set *set, size_t index,
                         const rabbet_port *declared, int64_t batches) {
    const tensor_form *form = &set->forms[index];
    const layout_shape *image = &form->image;
    int64_t shape[RK_MAX_RANK];
    memcpy(shape, form->shape, sizeof shape);
    shape[0] /= batches;
    const int64_t planar[] = {shape[0], (int64_t)image->channels, (int64_t)image->height, (int64_t)image->width};
    return form->shape[0] % batches == 0 &&
           (port_accepts_shape(declared, form->rank, shape) ||
            (model->orders[index] == CAMERA_FRAME && port_accepts_shape(declared, 4, planar)));
}

/* A model that was built with rknn_batch_size runs that many of the batches that its file lists. */
static int64_t count_batches(const rabbet_backend_model *model, size_t index, const rabbet_port *declared) {
    int64_t listed = declared->rank && declared->rank != RABBET_UNKNOWN_RANK ? declared->shape[0] : 0;
    int64_t batches = listed > 0 && model->set_count == 1 ? model->sets[0].forms[index].shape[0] / listed : 1;
    return batches > 1 ? batches : 1;
}

static rabbet_status keep_fixed_set(rabbet_backend_model *model, const rabbet_backend_request *request,
                                    rabbet_error *error) {
    for (size_t i = 0; i < model->set_count; i++) {
        size_t input = 0;
        while (input < model->input_count && has_shape_of(model, &model->sets[i], input, request->inputs[input], 1))
            input++;
        if (input == model->input_count) {
            model->sets += i;
            model->set_count = 1;
            return RABBET_OK;
        }
    }
    char known[1024];
    rockchip_list_sets(model, known, sizeof known);
    return fail(error, RABBET_TENSOR_MISMATCH,
                "the inputs cannot be fixed to those shapes; the model was converted for %s", known);
}

static rabbet_status check_declared(const rabbet_backend_model *model, size_t index, const rabbet_port *declared,
                                    rabbet_error *error) {
    const tensor_form *first = &model->sets[0].forms[index];
    bool found = false;
    for (size_t i = 0; i < model->set_count; i++) {
        const tensor_form *form = &model->sets[i].forms[index];
        if (form->dtype != first->dtype || form->rank != first->rank || form->scale != first->scale ||
            form->zero_point != first->zero_point)
            return fail(error, RABBET_UNSUPPORTED,
                        "'%s' changes its type, rank or scale with the shape; fix the shapes of the inputs",
                        declared->name);
        found |= has_shape_of(model, &model->sets[i], index, declared, count_batches(model, index, declared));
    }
    /* A fixed set has been matched by its inputs, and the file may show the outputs of another. */
    if (found || (model->set_count == 1 && model->sets[0].selector))
        return RABBET_OK;
    return fail(error, RABBET_CORRUPT_METADATA, "the file lists '%s' as %s, but the runtime as %s", declared->name,
                port_format(declared).text, type_format(first->dtype, first->rank, first->shape, NULL).text);
}

/* The attributes that memory is bound with have a name, but do not say whether it is an input's or an output's. */
static rabbet_status check_names_differ(const rabbet_backend_request *request, rabbet_error *error) {
    for (size_t input = 0; input < request->input_count; input++)
        for (size_t output = 0; output < request->output_count; output++)
            if (strcmp(request->inputs[input]->name, request->outputs[output]->name) == 0)
                return fail(error, RABBET_UNSUPPORTED, "'%s' is both an input and an output",
                            request->inputs[input]->name);
    return RABBET_OK;
}

static void warn_of_other_type(const rabbet_backend_model *model, const rabbet_port *declared, rabbet_dtype dtype) {
    char message[512];
    snprintf(message, sizeof message, "the file lists '%.200s' as %s, but the NPU holds it as %s", declared->name,
             rabbet_dtype_name(declared->dtype), rabbet_dtype_name(dtype));
    vendor_log(model->runtime->host, RABBET_LOG_WARNING, ROCKCHIP_NAME, message);
}

static rabbet_status complete(rabbet_backend_model *model, size_t index, port *target, rabbet_error *error) {
    const tensor_form *first = &model->sets[0].forms[index];
    if (target->info.dtype != first->dtype && model->orders[index] != CAMERA_FRAME && !model->origin.is_encrypted)
        warn_of_other_type(model, &target->info, first->dtype);
    /* A camera frame is normalised by the runtime. */
    if (model->orders[index] == CAMERA_FRAME || first->rank != 4)
        target->info.mean_count = 0;
    else if (index < model->input_count)
        target->pixels_hint = "; to give it uint8 pixels in NHWC, name it in the option 'frames'";
    target->hides_mean = target->pixels_hint && model->origin.is_encrypted;
    target->info.dtype = first->dtype;
    target->info.rank = first->rank;
    target->info.shape = target->shape = arena_copy(&model->memory, first->shape, sizeof first->shape);
    target->info.symbols = target->symbols = arena_array(&model->memory, first->rank, sizeof *target->symbols);
    if (!target->shape || !target->symbols)
        return fail_memory(error);
    for (size_t i = 1; i < model->set_count; i++)
        for (size_t axis = 0; axis < first->rank; axis++)
            if (model->sets[i].forms[index].shape[axis] != first->shape[axis])
                target->shape[axis] = RABBET_DYNAMIC;
    if (first->scale == 0)
        return RABBET_OK;
    TRY(port_set_channels(target, &model->memory, 1, 0, error));
    target->scales[0] = first->scale;
    target->zero_points[0] = first->zero_point;
    return RABBET_OK;
}

/* The ports belong to the model that is being loaded, which nobody has seen yet. They go when this memory does. */
rabbet_status rockchip_complete_ports(rabbet_backend_model *model, const rabbet_backend_request *request,
                                      rabbet_error *error) {
    TRY(check_names_differ(request, error));
    if (request->fixed_shapes)
        TRY(keep_fixed_set(model, request, error));
    for (size_t i = 0; i < model->port_count; i++) {
        TRY(check_declared(model, i, request_port(request, i), error));
        TRY(complete(model, i, (port *)request_port(request, i), error));
    }
    return RABBET_OK;
}
