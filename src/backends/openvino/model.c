/* Compiling and loading with OpenVINO. The artefact is an exported blob. */
#include "backends/openvino/openvino.h"

#include "base/checked.h"
#include "base/error.h"
#include "platform/folder.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char device[] = "CPU";

static rabbet_status blob_path(const rabbet_backend_request *request, path_buffer *out_path, rabbet_error *error) {
    return path_format(out_path, error, "%s/model.blob", request->artefact_dir);
}

/* Left alone, the vendor pins threads, computes in bf16 where the CPU can, and quantises activations and caches. */
static rabbet_status configure(const ovc_api *api, ovc_core *core, const rabbet_backend_request *request,
                               rabbet_error *error) {
    char threads[16];
    snprintf(threads, sizeof threads, "%u", request->threads);
    const rabbet_option ours[] = {
        {"EXECUTION_MODE_HINT", strcmp(request->precision, "f32") == 0 ? "ACCURACY" : "PERFORMANCE"},
        {"INFERENCE_PRECISION_HINT", request->precision},
        {"INFERENCE_NUM_THREADS", threads},
        {"ENABLE_CPU_PINNING", "NO"},
    };
    for (size_t i = 0; i < COUNT_OF(ours) + request->option_count; i++) {
        const rabbet_option *option = i < COUNT_OF(ours) ? &ours[i] : &request->options[i - COUNT_OF(ours)];
        if (vino_check(api, api->core_set_property(core, device, option->key, option->value, NULL),
                       RABBET_INVALID_ARGUMENT, error) != RABBET_OK)
            return fail_within(error, RABBET_INVALID_ARGUMENT, "cannot set %s=%s", option->key, option->value);
    }
    return RABBET_OK;
}

/* Front ends load system libraries at their first use. */
rabbet_status vino_prepare(rabbet_backend_runtime *runtime, const rabbet_backend_request *request,
                           rabbet_error *error) {
    (void)request;
    (void)error;
    /* An ONNX model whose one input is also its output. */
    static const char tiny[] = "\x08\x08\x3a\x1d\x12\x01g\x5a\x0b\x0a\x01x\x12\x06\x0a\x04\x08\x01\x12\x00"
                               "\x62\x0b\x0a\x01x\x12\x06\x0a\x04\x08\x01\x12\x00\x42\x02\x10\x0d";
    ovc_model *model;
    if (runtime->api.core_read_model_from_memory_buffer(runtime->core, tiny, sizeof tiny - 1, NULL, &model) == 0)
        runtime->api.model_free(model);
    return RABBET_OK;
}

/** What a compile holds, for one place to free. */
typedef struct compilation {
    mapping weights_file;
    ovc_tensor *weights;
    ovc_model *model;
    ovc_compiled_model *compiled;
    arena memory;
} compilation;

static rabbet_status read_source(const rabbet_backend_runtime *runtime, const rabbet_backend_request *request,
                                 compilation *work, rabbet_error *error) {
    const ovc_api *api = &runtime->api;
    if (request->source_path)
        return vino_check(
            api, api->core_read_model(runtime->core, request->source_path, request->weights_path, &work->model),
            RABBET_COMPILE_FAILED, error);
    if (request->weights_path) {
        TRY(file_map_path(request->weights_path, &work->weights_file, error));
        int64_t size = (int64_t)work->weights_file.size;
        TRY(vino_check(api,
                       api->tensor_create_from_host_ptr(vino_type_of(RABBET_UINT8), (ovc_shape){1, &size},
                                                        (void *)work->weights_file.bytes, &work->weights),
                       RABBET_COMPILE_FAILED, error));
    } else if (request->source_dir) {
        return fail(error, RABBET_UNSUPPORTED,
                    "it finds an ONNX model's external data only when that is opened by path");
    }
    return vino_check(api,
                      api->core_read_model_from_memory_buffer(runtime->core, request->source, request->source_size,
                                                              work->weights, &work->model),
                      RABBET_COMPILE_FAILED, error);
}

static rabbet_status reshape(const ovc_api *api, const rabbet_backend_request *request, compilation *work,
                             rabbet_error *error) {
    const char **names = arena_array(&work->memory, request->input_count, sizeof *names);
    ovc_partial_shape *shapes = arena_array(&work->memory, request->input_count, sizeof *shapes);
    if (!names || !shapes)
        return fail_memory(error);
    size_t count = 0;
    for (size_t i = 0; i < request->input_count; i++) {
        const rabbet_port *input = request->inputs[i];
        if (input->rank == RABBET_UNKNOWN_RANK)
            continue;
        ovc_range *sizes = arena_array(&work->memory, input->rank, sizeof *sizes);
        if (!sizes)
            return fail_memory(error);
        for (size_t axis = 0; axis < input->rank; axis++)
            sizes[axis] = (ovc_range){input->shape[axis], input->shape[axis]};
        names[count] = input->name;
        shapes[count++] = (ovc_partial_shape){{(int64_t)input->rank, (int64_t)input->rank}, sizes};
    }
    return vino_check(api, api->model_reshape(work->model, names, shapes, count), RABBET_COMPILE_FAILED, error);
}

static rabbet_status compile_and_export(const rabbet_backend_runtime *runtime, const rabbet_backend_request *request,
                                        compilation *work, rabbet_error *error) {
    const ovc_api *api = &runtime->api;
    path_buffer path;
    TRY(blob_path(request, &path, error));
    TRY(read_source(runtime, request, work, error));
    if (request->fixed_shapes)
        TRY(reshape(api, request, work, error));
    ovc_core *core;
    TRY(vino_check(api, api->core_create(&core), RABBET_COMPILE_FAILED, error));
    rabbet_status status = configure(api, core, request, error);
    if (status == RABBET_OK)
        status = vino_check(api, api->core_compile_model(core, work->model, device, 0, &work->compiled),
                            RABBET_COMPILE_FAILED, error);
    /* This reports success after a short write. Loading the blob back is what catches that. */
    if (status == RABBET_OK)
        status =
            vino_check(api, api->compiled_model_export_model(work->compiled, path.text), RABBET_COMPILE_FAILED, error);
    api->core_free(core);
    return status;
}

rabbet_status vino_compile(rabbet_backend_runtime *runtime, const rabbet_backend_request *request,
                           rabbet_error *error) {
    const ovc_api *api = &runtime->api;
    compilation work = {0};
    rabbet_status status = compile_and_export(runtime, request, &work, error);
    api->compiled_model_free(work.compiled);
    api->model_free(work.model);
    api->tensor_free(work.weights);
    file_unmap(&work.weights_file);
    arena_free(&work.memory);
    return status;
}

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

static rabbet_status load(rabbet_backend_model *model, const rabbet_backend_request *request,
                          const char **out_precision, rabbet_error *error) {
    const ovc_api *api = model->api;
    path_buffer path;
    TRY(blob_path(request, &path, error));
    TRY(file_map_path(path.text, &model->blob, error));
    TRY(vino_check(api, api->core_create(&model->core), RABBET_COMPILE_FAILED, error));
    TRY(configure(api, model->core, request, error));
    TRY(vino_check(api,
                   api->core_import_model(model->core, (const char *)model->blob.bytes, model->blob.size, device,
                                          &model->compiled),
                   RABBET_COMPILE_FAILED, error));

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

    /* A CPU that lacks the precision runs in f32 and says nothing. */
    char *precision;
    TRY(vino_check(api, api->compiled_model_get_property(model->compiled, "INFERENCE_PRECISION_HINT", &precision),
                   RABBET_COMPILE_FAILED, error));
    *out_precision = arena_string(&model->memory, precision);
    api->free(precision);
    return *out_precision ? RABBET_OK : fail_memory(error);
}

rabbet_status vino_load_model(rabbet_backend_runtime *runtime, const rabbet_backend_request *request,
                              rabbet_backend_model **out_model, const char **out_precision, rabbet_error *error) {
    rabbet_backend_model *model = calloc(1, sizeof *model);
    if (!model)
        return fail_memory(error);
    model->api = &runtime->api;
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
