/* Loading what OpenVINO compiled, and finding its ports. */
#include "backends/openvino/openvino.h"

#include "base/error.h"
#include "tensor/tensor.h"

#include <stdlib.h>
#include <unistd.h>

static rabbet_status read_port(rabbet_backend_model *model, vino_port *port, rabbet_error *error) {
    const ovc_api *api = model->api;
    ovc_partial_shape shape = {0};
    TRY(vino_check(api, api->port_get_element_type(port->handle, &port->type), RABBET_COMPILE_FAILED, error));
    TRY(vino_check(api, api->port_get_partial_shape(port->handle, &shape), RABBET_COMPILE_FAILED, error));
    port->is_static = !api->partial_shape_is_dynamic(shape);
    port->rank = shape.rank.min == shape.rank.max && shape.rank.min > 0 ? (size_t)shape.rank.min : 0;
    port->shape = arena_array(&model->memory, port->rank, sizeof *port->shape);
    for (size_t axis = 0; port->shape && axis < port->rank; axis++)
        port->shape[axis] = shape.dims[axis].min > 0 ? shape.dims[axis].min : 0;
    api->partial_shape_free(&shape);
    return port->shape ? RABBET_OK : fail_memory(error);
}

typedef struct port_queries {
    int (*count)(const ovc_compiled_model *, size_t *);
    int (*by_name)(const ovc_compiled_model *, const char *, ovc_port **);
    int (*by_index)(const ovc_compiled_model *, size_t, ovc_port **);
} port_queries;

/* By name, else by position: an IR's tensors need not have names. */
static rabbet_status find_ports(rabbet_backend_model *model, port_queries query, const rabbet_port *const *wanted,
                                size_t count, vino_port *ports, rabbet_error *error) {
    size_t vendor_count;
    TRY(vino_check(model->api, query.count(model->compiled, &vendor_count), RABBET_COMPILE_FAILED, error));
    for (size_t i = 0; i < count; i++) {
        bool found = query.by_name(model->compiled, wanted[i]->name, &ports[i].handle) == 0 ||
                     (vendor_count == count && query.by_index(model->compiled, i, &ports[i].handle) == 0);
        if (found)
            TRY(read_port(model, &ports[i], error));
        else if (ports == model->outputs || vendor_count > count)
            return fail(error, RABBET_COMPILE_FAILED, "the compiled model has no '%s'", wanted[i]->name);
    }
    return RABBET_OK;
}

/* Where an input goes straight to an output, the vendor copies a byte for each element, even if elements are narrower.
 * It does not say which outputs those are, so any that looks like an input is refused. */
static rabbet_status refuse_packed_passthrough(const rabbet_backend_model *model, const rabbet_backend_request *request,
                                               rabbet_error *error) {
    for (size_t i = 0; i < model->output_count; i++) {
        const vino_port *output = &model->outputs[i];
        rabbet_dtype dtype = vino_dtype_of(output->type);
        for (size_t j = 0; rabbet_dtype_bits(dtype) % 8 && j < model->input_count; j++) {
            const vino_port *input = &model->inputs[j];
            if (input->type == output->type && shapes_equal(input->rank, input->shape, output->rank, output->shape))
                return fail(error, RABBET_UNSUPPORTED, "it cannot safely pass %s from input '%s' to output '%s'",
                            rabbet_dtype_name(dtype), request->inputs[j]->name, request->outputs[i]->name);
        }
    }
    return RABBET_OK;
}

static rabbet_status load_artefact(rabbet_backend_model *model, const rabbet_backend_request *request,
                                   rabbet_error *error) {
    const ovc_api *api = model->api;
    path_buffer path;
    TRY(vino_check(api, api->core_create(&model->core), RABBET_COMPILE_FAILED, error));
    TRY(vino_configure(api, model->core, request, error));
    TRY(vino_copy_path(request, &path, error));
    if (access(path.text, F_OK) == 0)
        return vino_compile_file(api, model->core, request, path.text, NULL, &model->compiled, error);
    TRY(path_format(&path, error, "%s/" VINO_BLOB, request->artefact_dir));
    TRY(file_map_path(path.text, &model->blob, error));
    return vino_check(api,
                      api->core_import_model(model->core, (const char *)model->blob.bytes, model->blob.size,
                                             VINO_DEVICE, &model->compiled),
                      RABBET_COMPILE_FAILED, error);
}

static rabbet_status load(rabbet_backend_model *model, const rabbet_backend_request *request,
                          const char **out_precision, rabbet_error *error) {
    const ovc_api *api = model->api;
    TRY(load_artefact(model, request, error));
    model->inputs = arena_array(&model->memory, request->input_count, sizeof *model->inputs);
    model->outputs = arena_array(&model->memory, request->output_count + 1, sizeof *model->outputs);
    if (!model->inputs || !model->outputs)
        return fail_memory(error);
    model->input_count = request->input_count;
    model->output_count = request->output_count;
    TRY(find_ports(model,
                   (port_queries){api->compiled_model_inputs_size, api->compiled_model_input_by_name,
                                  api->compiled_model_input_by_index},
                   request->inputs, request->input_count, model->inputs, error));
    TRY(find_ports(model,
                   (port_queries){api->compiled_model_outputs_size, api->compiled_model_output_by_name,
                                  api->compiled_model_output_by_index},
                   request->outputs, request->output_count, model->outputs, error));
    TRY(refuse_packed_passthrough(model, request, error));

    /* A CPU that lacks the precision runs in f32 and says nothing. */
    char *precision;
    TRY(vino_check(api, api->compiled_model_get_property(model->compiled, "INFERENCE_PRECISION_HINT", &precision),
                   RABBET_COMPILE_FAILED, error));
    *out_precision = arena_string(&model->memory, precision);
    api->free(precision);
    return *out_precision ? RABBET_OK : fail_memory(error);
}

/* Wide inputs are nearly always small indices. A wide output is a result that may have lost its upper half. */
static void warn_of_narrowing(const rabbet_backend_runtime *runtime, const rabbet_backend_request *request) {
    for (size_t i = 0; i < request->output_count; i++) {
        if (rabbet_dtype_bits(request->outputs[i]->dtype) == 64) {
            vendor_log(runtime->listener.host, RABBET_LOG_WARNING, runtime->listener.vendor,
                       "this model has a 64-bit output, which is computed in 32 bits");
            return;
        }
    }
}

rabbet_status vino_load_model(rabbet_backend_runtime *runtime, const rabbet_backend_request *request,
                              rabbet_backend_model **out_model, const char **out_precision, rabbet_error *error) {
    rabbet_backend_model *model = calloc(1, sizeof *model);
    if (!model)
        return fail_memory(error);
    model->api = &runtime->api;
    if (!request->check_only)
        warn_of_narrowing(runtime, request);
    rabbet_status status = load(model, request, out_precision, error);
    if (status == RABBET_OK)
        *out_model = model;
    else
        vino_destroy_model(model);
    return status;
}

void vino_destroy_model(rabbet_backend_model *model) {
    const ovc_api *api = model->api;
    for (size_t i = 0; i < model->input_count; i++)
        api->output_const_port_free(model->inputs[i].handle);
    for (size_t i = 0; i < model->output_count; i++)
        api->output_const_port_free(model->outputs[i].handle);
    api->compiled_model_free(model->compiled);
    api->core_free(model->core);
    file_unmap(&model->blob);
    arena_free(&model->memory);
    free(model);
}
