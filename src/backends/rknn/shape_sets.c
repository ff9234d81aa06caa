/* Asking the runtime, once, how every tensor lies for every set of shapes. */
#include "backends/rknn/rockchip.h"
#include "base/error.h"
#include "base/text.h"
#include "tensor/signature.h"

#include <string.h>

static rabbet_status query(const rabbet_backend_model *model, int kind, void *answer, uint32_t size,
                           rabbet_error *error) {
    return rockchip_check(model->api->query(model->original, kind, answer, size), "rknn_query", RABBET_UNSUPPORTED,
                          error);
}

static rabbet_status query_port(const rabbet_backend_model *model, int input_kind, size_t index,
                                rk_attributes *out_attributes, rabbet_error *error) {
    bool is_output = index >= model->input_count;
    *out_attributes = (rk_attributes){.index = (uint32_t)(is_output ? index - model->input_count : index)};
    TRY(query(model, input_kind + is_output, out_attributes, sizeof *out_attributes, error));
    out_attributes->name[RK_NAME_BYTES - 1] = '\0';
    return RABBET_OK;
}

static rabbet_status check_counts(const rabbet_backend_model *model, rabbet_error *error) {
    rk_counts counts = {0};
    TRY(query(model, RK_QUERY_COUNTS, &counts, sizeof counts, error));
    if (counts.inputs != model->input_count || counts.outputs != model->port_count - model->input_count)
        return fail(error, RABBET_CORRUPT_METADATA,
                    "the runtime finds %u inputs and %u outputs, but the file lists %zu and %zu", counts.inputs,
                    counts.outputs, model->input_count, model->port_count - model->input_count);
    return RABBET_OK;
}

rabbet_status rockchip_learn_ports(rabbet_backend_model *model, rabbet_backend_request *request, rabbet_error *error) {
    signature *ports = (signature *)signature_of(request->entries[request->entry]);
    rk_counts counts = {0};
    TRY(query(model, RK_QUERY_COUNTS, &counts, sizeof counts, error));
    model->input_count = counts.inputs;
    model->port_count = (size_t)counts.inputs + counts.outputs;
    for (size_t i = 0; i < model->port_count; i++) {
        rk_attributes logical;
        port *added;
        TRY(query_port(model, RK_QUERY_INPUT, i, &logical, error));
        TRY(port_list_add(i < counts.inputs ? &ports->inputs : &ports->outputs, &model->memory, logical.name,
                          RABBET_FLOAT16, RABBET_UNKNOWN_RANK, &added, error));
    }
    TRY(signature_finish(ports, &model->memory, error));
    if (ports->outputs.count != counts.outputs)
        return fail(error, RABBET_UNSUPPORTED, "two of its outputs have one name");
    request->inputs = ports->info.inputs;
    request->input_count = ports->info.input_count;
    request->outputs = ports->info.outputs;
    request->output_count = ports->info.output_count;
    return RABBET_OK;
}

static rabbet_status make_sets(rabbet_backend_model *model, size_t count, bool listed, rabbet_error *error) {
    model->sets = arena_array(&model->memory, count, sizeof *model->sets);
    for (; model->sets && model->set_count < count; model->set_count++) {
        shape_set *set = &model->sets[model->set_count];
        set->forms = arena_array(&model->memory, model->port_count, sizeof *set->forms);
        set->selector = listed ? arena_array(&model->memory, model->input_count, sizeof *set->selector) : NULL;
        if (!set->forms || (listed && !set->selector))
            return fail_memory(error);
    }
    return model->sets ? RABBET_OK : fail_memory(error);
}

/* The lists of all inputs run in step. */
static rabbet_status read_list(rabbet_backend_model *model, size_t input, rk_shape_list *list, rabbet_error *error) {
    rk_attributes attributes;
    TRY(query_port(model, RK_QUERY_INPUT, input, &attributes, error));
    list->index = (uint32_t)input;
    TRY(query(model, RK_QUERY_SHAPE_LIST, list, sizeof *list, error));
    if (list->count != model->set_count || list->rank != attributes.rank)
        return fail(error, RABBET_UNSUPPORTED, "input '%s' lists %u shapes of rank %u, not %zu of rank %u",
                    attributes.name, list->count, list->rank, model->set_count, attributes.rank);
    attributes.format = list->format;
    for (size_t i = 0; i < model->set_count; i++) {
        memcpy(attributes.shape, list->shapes[i], sizeof attributes.shape);
        model->sets[i].selector[input] = attributes;
    }
    return RABBET_OK;
}

/* A model without a list fails the query, and the runtime then prints a complaint; so it is spared where possible. */
static rabbet_status find_sets(rabbet_backend_model *model, arena *scratch, rabbet_error *error) {
    rk_shape_list *list = arena_array(scratch, 1, sizeof *list);
    if (!list)
        return fail_memory(error);
    rknn_shapes shapes = model->origin.shapes;
    if (shapes == RKNN_SHAPES_LISTED && !model->api->set_input_shapes)
        return fail(error, RABBET_UNSUPPORTED,
                    "the model has a list of shapes, but the runtime has no rknn_set_input_shapes");
    if (shapes == RKNN_SHAPES_ONE || !model->api->set_input_shapes)
        return make_sets(model, 1, false, error);
    rabbet_status status = query(model, RK_QUERY_SHAPE_LIST, list, sizeof *list, error);
    if (status != RABBET_OK && shapes == RKNN_SHAPES_LISTED)
        return status;
    if (status != RABBET_OK || !list->count)
        return make_sets(model, 1, false, error);
    if (list->count > RK_MAX_SHAPES)
        return fail(error, RABBET_LIMIT_EXCEEDED, "the runtime lists %u shapes; the limit is %d", list->count,
                    RK_MAX_SHAPES);
    TRY(make_sets(model, list->count, true, error));
    for (size_t input = 0; input < model->input_count; input++)
        TRY(read_list(model, input, list, error));
    return RABBET_OK;
}

/* The compiler calls an output from TensorFlow NHWC, yet blocks its second axis like any other's. Should the runtime
 * pass that label on, the native rows and columns show that the shape was left as it is. */
static void drop_false_label(rk_attributes *logical, const rk_attributes *native) {
    if (logical->format == RK_NHWC && native->format == RK_NC1HWC2 && native->shape[2] == logical->shape[2] &&
        native->shape[3] == logical->shape[3])
        logical->format = RK_NCHW;
}

static rabbet_status query_form(const rabbet_backend_model *model, const shape_set *set, size_t index, const char *name,
                                rabbet_error *error) {
    rk_attributes logical;
    rk_attributes native;
    TRY(query_port(model, set->selector ? RK_QUERY_CURRENT_INPUT : RK_QUERY_INPUT, index, &logical, error));
    /* The native attributes, and all strides, are right only for a rank of 4. Any other tensor is dense. */
    native = logical;
    native.format = logical.format == RK_NCHW ? RK_NCHW : RK_NO_FORMAT;
    native.row_stride = 0;
    if (logical.rank == 4)
        TRY(query_port(model, set->selector ? RK_QUERY_CURRENT_NATIVE_INPUT : RK_QUERY_NATIVE_INPUT, index, &native,
                       error));
    if (strncmp(logical.name, name, RK_NAME_BYTES - 1) != 0)
        return fail(error, RABBET_CORRUPT_METADATA, "the runtime has '%s' in its place", logical.name);
    if (index >= model->input_count)
        drop_false_label(&logical, &native);
    native.pass_through = index < model->input_count && model->orders[index] != CAMERA_FRAME;
    return form_derive(&logical, &native, model->orders[index], &set->forms[index], error);
}

static rabbet_status query_set(const rabbet_backend_model *model, const shape_set *set,
                               const rabbet_backend_request *request, rabbet_error *error) {
    if (set->selector)
        TRY(rockchip_check(model->api->set_input_shapes(model->original, (uint32_t)model->input_count, set->selector),
                           "rknn_set_input_shapes", RABBET_UNSUPPORTED, error));
    for (size_t i = 0; i < model->port_count; i++) {
        const char *name = request_port(request, i)->name;
        rabbet_status status = query_form(model, set, i, name, error);
        if (status != RABBET_OK)
            return fail_within(error, status, "%s '%s'", i < model->input_count ? "input" : "output", name);
    }
    return RABBET_OK;
}

rabbet_status rockchip_query_sets(rabbet_backend_model *model, const rabbet_backend_request *request,
                                  rabbet_error *error) {
    TRY(check_counts(model, error));
    arena scratch = {0};
    rabbet_status status = find_sets(model, &scratch, error);
    arena_free(&scratch);
    for (size_t i = 0; status == RABBET_OK && i < model->set_count; i++)
        status = query_set(model, &model->sets[i], request, error);
    return status;
}

void rockchip_list_sets(const rabbet_backend_model *model, char *text, size_t capacity) {
    text[0] = '\0';
    for (size_t i = 0; i < model->set_count; i++) {
        for (size_t input = 0; input < model->input_count; input++) {
            const tensor_form *form = &model->sets[i].forms[input];
            text_append(text, capacity, "%s%s",
                        input ? " and "
                        : i   ? "; "
                              : "",
                        type_format(form->dtype, form->rank, form->shape, NULL).text);
        }
    }
}
