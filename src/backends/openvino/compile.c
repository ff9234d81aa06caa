/* Compiling with OpenVINO. The artefact is an exported blob, and the plain form a copy of the source. */
#include "backends/openvino/openvino.h"

#include "backends/source_files.h"
#include "base/checked.h"
#include "base/error.h"
#include "base/text.h"
#include "rewrite/tflite/tflite_edit.h"

#include <string.h>

/* Front ends load system libraries at their first use, and so do the plugins of devices. */
rabbet_status vino_prepare(rabbet_backend_runtime *runtime, const rabbet_backend_request *request,
                           rabbet_error *error) {
    TRY(vino_wake_device(&runtime->api, runtime->core, vino_device(request), error));
    /* An ONNX model whose one input is also its output. */
    static const char tiny[] = "\x08\x08\x3a\x1d\x12\x01g\x5a\x0b\x0a\x01x\x12\x06\x0a\x04\x08\x01\x12\x00"
                               "\x62\x0b\x0a\x01x\x12\x06\x0a\x04\x08\x01\x12\x00\x42\x02\x10\x0d";
    ovc_model *model;
    if (runtime->api.core_read_model_from_memory_buffer(runtime->core, tiny, sizeof tiny - 1, NULL, &model) == 0)
        runtime->api.model_free(model);
    return RABBET_OK;
}

bool vino_goes_by_position(const rabbet_backend_request *request) {
    return strcmp(request->format, "tflite") == 0;
}

static rabbet_status reshape(const ovc_api *api, const rabbet_backend_request *request, ovc_model *model, arena *memory,
                             rabbet_error *error) {
    const char **names = arena_array(memory, request->input_count, sizeof *names);
    ovc_partial_shape *shapes = arena_array(memory, request->input_count, sizeof *shapes);
    size_t *positions = arena_array(memory, request->input_count, sizeof *positions);
    if (!names || !shapes || !positions)
        return fail_memory(error);
    size_t count = 0;
    for (size_t i = 0; i < request->input_count; i++) {
        const rabbet_port *input = request->inputs[i];
        if (input->rank == RABBET_UNKNOWN_RANK)
            continue;
        ovc_range *sizes = arena_array(memory, input->rank, sizeof *sizes);
        if (!sizes)
            return fail_memory(error);
        for (size_t axis = 0; axis < input->rank; axis++)
            sizes[axis] = (ovc_range){input->shape[axis], input->shape[axis]};
        names[count] = input->name;
        positions[count] = i;
        shapes[count++] = (ovc_partial_shape){{(int64_t)input->rank, (int64_t)input->rank}, sizes};
    }
    int result = vino_goes_by_position(request) ? api->model_reshape_by_port_indexes(model, positions, shapes, count)
                                                : api->model_reshape(model, names, shapes, count);
    return vino_check(api, result, RABBET_COMPILE_FAILED, error);
}

rabbet_status vino_compile_file(const ovc_api *api, const ovc_core *core, const rabbet_backend_request *request,
                                const char *path, const char *weights_path, ovc_compiled_model **out_compiled,
                                rabbet_error *error) {
    ovc_model *model;
    arena memory = {0};
    TRY(vino_check(api, api->core_read_model(core, path, weights_path, &model), RABBET_COMPILE_FAILED, error));
    rabbet_status status = request->fixed_shapes ? reshape(api, request, model, &memory, error) : RABBET_OK;
    if (status == RABBET_OK)
        status = vino_check(api, api->core_compile_model(core, model, vino_device(request), 0, out_compiled),
                            RABBET_COMPILE_FAILED, error);
    api->model_free(model);
    arena_free(&memory);
    return status;
}

rabbet_status vino_survey(const ovc_api *api, const ovc_compiled_model *compiled, vino_operators *out_found,
                          rabbet_error *error) {
    static const char *const with_subgraphs[] = {"If",       "Loop", "TensorIterator", "ReadValueWithSubgraph",
                                                 "SubModel", NULL};
    static const char *const with_variables[] = {"ReadValue",   "ReadValueWithSubgraph", "Assign",
                                                 "MemoryInput", "MemoryOutput",          NULL};
    ovc_request *probe;
    ovc_profile profile;
    TRY(vino_check(api, api->compiled_model_create_infer_request(compiled, &probe), RABBET_COMPILE_FAILED, error));
    int result = api->infer_request_get_profiling_info(probe, &profile);
    api->infer_request_free(probe);
    TRY(vino_check(api, result, RABBET_COMPILE_FAILED, error));
    *out_found = (vino_operators){0};
    for (size_t i = 0; i < profile.count; i++) {
        out_found->has_rotary |= strcmp(profile.nodes[i].node_type, "RoPE") == 0;
        out_found->has_recurrence |=
            strcmp(profile.nodes[i].node_type, "RNNSeq") == 0 || text_ends_with(profile.nodes[i].node_type, "Sequence");
        out_found->has_subgraphs |= text_in_list(profile.nodes[i].node_type, with_subgraphs);
        out_found->has_variables |= text_in_list(profile.nodes[i].node_type, with_variables);
    }
    api->profiling_info_list_free(&profile);
    return RABBET_OK;
}

/* The CPU's export drops two things that its optimiser worked out: the width of a fused rotary embedding's tables, and
 * which axis of a recurrent layer is time. The imported model then gives wrong numbers with no error. */
static rabbet_status check_exportable(const ovc_api *api, const rabbet_backend_request *request,
                                      const ovc_compiled_model *compiled, rabbet_error *error) {
    vino_operators found = {0};
    if (vino_is_on_cpu(request))
        TRY(vino_survey(api, compiled, &found, error));
    if (found.has_rotary)
        return fail(error, RABBET_UNSUPPORTED, "it exports rotary embeddings wrongly");
    if (found.has_recurrence)
        return fail(error, RABBET_UNSUPPORTED, "it exports recurrent layers wrongly");
    /* The vendor does not list what is inside a subgraph. Nor does the source tell, since the optimiser makes both
     * operators out of plain arithmetic. */
    if (found.has_subgraphs)
        return fail(error, RABBET_UNSUPPORTED,
                    "it exports rotary embeddings and recurrent layers wrongly, and a subgraph may hide one");
    return RABBET_OK;
}

/* The copy has no path, so it is written under the extension by which the vendor knows the format. */
static rabbet_status select_entry(rabbet_backend_request *request, arena *memory, rabbet_error *error) {
    mapping file;
    if (!vino_goes_by_position(request))
        return RABBET_OK;
    TRY(tflite_put_first((mapping){request->source, request->source_size}, request->entry, memory, &file, error));
    request->source = file.bytes;
    request->source_size = file.size;
    request->source_path = NULL;
    return RABBET_OK;
}

rabbet_status vino_compile_source(const ovc_api *api, const ovc_core *core, const rabbet_backend_request *given,
                                  ovc_compiled_model **out_compiled, rabbet_error *error) {
    rabbet_backend_request request = *given;
    arena memory = {0};
    path_buffer path;
    rabbet_status status = select_entry(&request, &memory, error);
    /* The vendor finds weights only beside a model that it opens by path, and follows no link out of that folder. */
    bool in_place = request.source_path && source_files_are_in_folder(&request);
    if (status == RABBET_OK && !in_place)
        status = source_copy(&request, &path, error);
    arena_free(&memory);
    if (status == RABBET_OK)
        status = vino_compile_file(api, core, given, in_place ? given->source_path : path.text,
                                   in_place ? given->weights_path : NULL, out_compiled, error);
    source_copy_remove(given->artefact_dir);
    return status;
}

/** What a compile holds, for one place to free. */
typedef struct compilation {
    ovc_core *core;
    ovc_compiled_model *compiled;
    arena memory;
} compilation;

static rabbet_status compile_and_export(const rabbet_backend_runtime *runtime, const rabbet_backend_request *request,
                                        compilation *work, rabbet_error *error) {
    const ovc_api *api = &runtime->api;
    path_buffer path;
    TRY(vino_check(api, api->core_create(&work->core), RABBET_COMPILE_FAILED, error));
    TRY(vino_configure(api, work->core, request, error));
    TRY(vino_compile_source(api, work->core, request, &work->compiled, error));
    TRY(check_exportable(api, request, work->compiled, error));
    TRY(path_format(&path, error, "%s/" VINO_BLOB, request->artefact_dir));
    /* This reports success after a short write. Loading the blob back is what catches that. */
    return vino_check(api, api->compiled_model_export_model(work->compiled, path.text), RABBET_COMPILE_FAILED, error);
}

rabbet_status vino_compile(rabbet_backend_runtime *runtime, const rabbet_backend_request *given, rabbet_error *error) {
    compilation work = {0};
    rabbet_backend_request request = *given;
    path_buffer path;
    rabbet_status status = vino_goes_by_position(given) ? vino_refuse_tflite_faults(given, error) : RABBET_OK;
    if (status == RABBET_OK)
        status = request.plain_form ? select_entry(&request, &work.memory, error)
                                    : compile_and_export(runtime, given, &work, error);
    if (status == RABBET_OK && request.plain_form)
        status = source_copy(&request, &path, error);
    runtime->api.compiled_model_free(work.compiled);
    runtime->api.core_free(work.core);
    arena_free(&work.memory);
    return status;
}
