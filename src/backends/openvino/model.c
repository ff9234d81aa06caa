/* Loading what OpenVINO compiled, and finding its ports. */
#include "backends/openvino/openvino.h"

#include "backends/source_files.h"
#include "base/error.h"
#include "formats/format.h"
#include "tensor/tensor.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static rabbet_status read_port(rabbet_backend_model *model, vino_port *target, rabbet_error *error) {
    const ovc_api *api = model->api;
    ovc_partial_shape shape = {0};
    TRY(vino_check(api, api->port_get_element_type(target->handle, &target->type), RABBET_COMPILE_FAILED, error));
    TRY(vino_check(api, api->port_get_partial_shape(target->handle, &shape), RABBET_COMPILE_FAILED, error));
    target->is_static = !api->partial_shape_is_dynamic(shape);
    target->is_ranked = shape.rank.min == shape.rank.max && shape.rank.min >= 0;
    target->rank = target->is_ranked ? (size_t)shape.rank.min : 0;
    target->shape = arena_array(&model->memory, target->rank, sizeof *target->shape);
    target->declared_shape = arena_array(&model->memory, target->rank, sizeof *target->declared_shape);
    bool allocated = target->shape && target->declared_shape;
    for (size_t axis = 0; allocated && axis < target->rank; axis++) {
        ovc_range size = shape.dims[axis];
        target->shape[axis] = size.min > 0 ? size.min : 0;
        target->declared_shape[axis] = size.min == size.max && size.min >= 0 ? size.min : RABBET_DYNAMIC;
    }
    api->partial_shape_free(&shape);
    return allocated ? RABBET_OK : fail_memory(error);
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
        bool found = (query.by_name && query.by_name(model->compiled, wanted[i]->name, &ports[i].handle) == 0) ||
                     (vendor_count == count && query.by_index(model->compiled, i, &ports[i].handle) == 0);
        if (found)
            TRY(read_port(model, &ports[i], error));
        else if (!query.by_name || ports == model->outputs || vendor_count > count)
            return fail(error, RABBET_COMPILE_FAILED, "the compiled model has no '%s'", wanted[i]->name);
    }
    return RABBET_OK;
}

static rabbet_status list_ports(rabbet_backend_model *model, port_queries query, vino_port **out_ports,
                                size_t *out_count, rabbet_error *error) {
    size_t count;
    TRY(vino_check(model->api, query.count(model->compiled, &count), RABBET_COMPILE_FAILED, error));
    vino_port *ports = *out_ports = arena_array(&model->memory, count, sizeof *ports);
    if (!ports)
        return fail_memory(error);
    *out_count = count;
    for (size_t i = 0; i < count; i++) {
        TRY(vino_check(model->api, query.by_index(model->compiled, i, &ports[i].handle), RABBET_COMPILE_FAILED, error));
        TRY(read_port(model, &ports[i], error));
    }
    return RABBET_OK;
}

static port_queries input_queries(const ovc_api *api) {
    return (port_queries){api->compiled_model_inputs_size, api->compiled_model_input_by_name,
                          api->compiled_model_input_by_index};
}

static port_queries output_queries(const ovc_api *api) {
    return (port_queries){api->compiled_model_outputs_size, api->compiled_model_output_by_name,
                          api->compiled_model_output_by_index};
}

/* Where an input goes straight to an output, the vendor copies a byte for each element, even if elements are narrower.
 * It does not say which outputs those are, so any that looks like an input is refused. `request` names the
 * ports, or is NULL. */
static rabbet_status refuse_packed_passthrough(const rabbet_backend_model *model, const rabbet_backend_request *request,
                                               rabbet_error *error) {
    for (size_t i = 0; i < model->output_count; i++) {
        const vino_port *output = &model->outputs[i];
        rabbet_dtype dtype = vino_dtype_of(output->type);
        for (size_t j = 0; rabbet_dtype_bits(dtype) % 8 && j < model->input_count; j++) {
            const vino_port *input = &model->inputs[j];
            if (input->type == output->type && shapes_equal(input->rank, input->shape, output->rank, output->shape))
                return request
                           ? fail(error, RABBET_UNSUPPORTED, "it cannot safely pass %s from input '%s' to output '%s'",
                                  rabbet_dtype_name(dtype), request->inputs[j]->name, request->outputs[i]->name)
                           : fail(error, RABBET_UNSUPPORTED, "it cannot safely pass %s from input %zu to output %zu",
                                  rabbet_dtype_name(dtype), j, i);
        }
    }
    return RABBET_OK;
}

static rabbet_status map_blob(rabbet_backend_model *model, const rabbet_backend_request *request, const char *name,
                              rabbet_error *error) {
    path_buffer path;
    TRY(path_format(&path, error, "%s/%s" VINO_BLOB_SUFFIX, request->artefact_dir, name));
    return file_map_path(path.text, &model->blob, error);
}

property vino_property(const rabbet_backend_model *model, const char *key) {
    property found = {""};
    char *value;
    if (model->api->compiled_model_get_property(model->compiled, key, &value) == 0) {
        snprintf(found.text, sizeof found.text, "%s", value);
        model->api->free(value);
    }
    return found;
}

static rabbet_status import_or_compile(rabbet_backend_model *model, const rabbet_backend_request *request,
                                       rabbet_error *error) {
    const ovc_api *api = model->api;
    path_buffer path;
    if (request->loads_source)
        return vino_compile_source(api, model->core, request, &model->compiled, error);
    if (request->plain_form) {
        TRY(source_copy_path(request, &path, error));
        return vino_compile_file(api, model->core, request, path.text, NULL, &model->compiled, error);
    }
    return vino_check(api,
                      api->core_import_model(model->core, (const char *)model->blob.bytes, model->blob.size,
                                             vino_device(request), &model->compiled),
                      RABBET_COMPILE_FAILED, error);
}

/* Seen on 2026.5.1: with one stream of one thread, a run that fails reports success and leaves its outputs as they
 * were. With no streams the same thread does the work, and errors come through. The vendor's own choice of threads is
 * known only once it has loaded the model, so that takes a second load unless it can be foreseen. */
static rabbet_status obtain_compiled(rabbet_backend_model *model, const rabbet_backend_request *request,
                                     rabbet_error *error) {
    const ovc_api *api = model->api;
    if (!vino_is_on_cpu(request) || request->threads > 1 || request->option_count) {
        TRY(import_or_compile(model, request, error));
        if (strcmp(vino_property(model, "NUM_STREAMS").text, "1") != 0 ||
            strcmp(vino_property(model, "INFERENCE_NUM_THREADS").text, "1") != 0)
            return RABBET_OK;
        api->compiled_model_free(model->compiled);
        model->compiled = NULL;
    }
    TRY(vino_check(api, api->core_set_property(model->core, vino_device(request), "NUM_STREAMS", "0", NULL),
                   RABBET_COMPILE_FAILED, error));
    return import_or_compile(model, request, error);
}

/* What vino_compile wrote, with the ports that the request has. */
static rabbet_status load_own(rabbet_backend_model *model, const rabbet_backend_request *request, rabbet_error *error) {
    const ovc_api *api = model->api;
    if (!request->loads_source && !request->plain_form)
        TRY(map_blob(model, request, BARE_BLOB_NAME, error));
    TRY(obtain_compiled(model, request, error));
    model->inputs = arena_array(&model->memory, request->input_count, sizeof *model->inputs);
    model->outputs = arena_array(&model->memory, request->output_count + 1, sizeof *model->outputs);
    if (!model->inputs || !model->outputs)
        return fail_memory(error);
    model->input_count = request->input_count;
    model->output_count = request->output_count;
    port_queries inputs = input_queries(api);
    port_queries outputs = output_queries(api);
    if (vino_goes_by_position(request))
        inputs.by_name = outputs.by_name = NULL;
    TRY(find_ports(model, inputs, request->inputs, request->input_count, model->inputs, error));
    TRY(find_ports(model, outputs, request->outputs, request->output_count, model->outputs, error));
    for (size_t i = 0; i < request->input_count; i++) {
        model->inputs[i].name = arena_string(&model->memory, request->inputs[i]->name);
        model->inputs[i].table_size = ((const port *)request->inputs[i])->table_size;
    }
    return refuse_packed_passthrough(model, request, error);
}

/* Somebody else's blob, with the ports that it has. */
static rabbet_status load_foreign(const rabbet_backend_runtime *runtime, rabbet_backend_model *model,
                                  const rabbet_backend_request *request, const char *name, rabbet_error *error) {
    const ovc_api *api = model->api;
    TRY(map_blob(model, request, name, error));
    if (obtain_compiled(model, request, error) != RABBET_OK)
        return never_ok(vino_explain_refusal(runtime, model->blob, error));
    TRY(list_ports(model, input_queries(api), &model->inputs, &model->input_count, error));
    TRY(list_ports(model, output_queries(api), &model->outputs, &model->output_count, error));
    vino_operators found = {0};
    if (!request->check_only && vino_is_on_cpu(request))
        TRY(vino_survey(api, model->compiled, &found, error));
    if (found.has_rotary || found.has_recurrence)
        vendor_log(runtime->listener.host, RABBET_LOG_WARNING, runtime->listener.vendor,
                   "this blob has a rotary embedding or a recurrent layer, which the vendor can export wrongly; verify "
                   "its results");
    return refuse_packed_passthrough(model, NULL, error);
}

/* A CPU that lacks the precision runs in f32 and says nothing. An NPU has one precision, and may tell it only itself.
 */
static rabbet_status read_precision(rabbet_backend_model *model, const rabbet_backend_request *request,
                                    const char **out_precision, rabbet_error *error) {
    static const char key[] = "INFERENCE_PRECISION_HINT";
    const ovc_api *api = model->api;
    char *precision;
    int result = api->compiled_model_get_property(model->compiled, key, &precision);
    if (result != 0 && !vino_is_on_cpu(request))
        result = api->core_get_property(model->core, vino_device(request), key, &precision);
    TRY(vino_check(api, result, RABBET_COMPILE_FAILED, error));
    *out_precision = arena_string(&model->memory, precision);
    api->free(precision);
    return *out_precision ? RABBET_OK : fail_memory(error);
}

/* rabbet does not see inside an IR or a blob, so it can neither refuse nor guard their 64-bit arithmetic. */
static void warn_of_narrowing(const rabbet_backend_runtime *runtime, const rabbet_backend_model *model) {
    for (size_t i = 0; i < model->output_count; i++) {
        if (rabbet_dtype_bits(vino_dtype_of(model->outputs[i].type)) == 64) {
            vendor_log(runtime->listener.host, RABBET_LOG_WARNING, runtime->listener.vendor,
                       "this model has a 64-bit output, which is computed in 32 bits");
            return;
        }
    }
}

static rabbet_status load(const rabbet_backend_runtime *runtime, rabbet_backend_model *model,
                          const rabbet_backend_request *request, const char *name, const char **out_precision,
                          rabbet_error *error) {
    const ovc_api *api = model->api;
    TRY(vino_check(api, api->core_create(&model->core), RABBET_COMPILE_FAILED, error));
    model->profiled_device = request->profile ? arena_string(&model->memory, request->device) : NULL;
    TRY(vino_configure(api, model->core, request, error));
    TRY(name ? load_foreign(runtime, model, request, name, error) : load_own(model, request, error));
    if (!request->check_only && strcmp(request->format, "onnx") != 0 && !vino_goes_by_position(request))
        warn_of_narrowing(runtime, model);
    return read_precision(model, request, out_precision, error);
}

/* With no `name`, loads what vino_compile wrote. */
rabbet_status vino_load_blob(rabbet_backend_runtime *runtime, const rabbet_backend_request *request, const char *name,
                             rabbet_backend_model **out_model, const char **out_precision, rabbet_error *error) {
    rabbet_backend_model *model = calloc(1, sizeof *model);
    if (!model)
        return fail_memory(error);
    model->api = &runtime->api;
    rabbet_status status = load(runtime, model, request, name, out_precision, error);
    if (status == RABBET_OK)
        *out_model = model;
    else
        vino_destroy_model(model);
    return status;
}

rabbet_status vino_load_model(rabbet_backend_runtime *runtime, const rabbet_backend_request *request,
                              rabbet_backend_model **out_model, const char **out_precision, rabbet_error *error) {
    const char *name = format_named(request->format)->is_blob ? BARE_BLOB_NAME : NULL;
    return vino_load_blob(runtime, request, name, out_model, out_precision, error);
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
