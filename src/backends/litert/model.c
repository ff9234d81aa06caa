/* Compiling and loading with LiteRT.
 *
 * The artefacts are the file, once the vendor has verified it, and the weights as XNNPACK packs them. Sessions map
 * both, so they share them. The plain form is the file alone.
 */
#include "backends/litert/litert.h"
#include "base/error.h"
#include "rewrite/tflite/tflite_edit.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include <unistd.h>

#define MODEL_FILE "model.tflite"
#define WEIGHTS_FILE "weights.xnnpack"

static bool is_on_gpu(const rabbet_backend_request *request) {
    return strcmp(request->device, "cpu") != 0;
}

static rabbet_status create_model(const rabbet_backend_runtime *runtime, const rabbet_backend_request *request,
                                  rabbet_backend_model **out_model, rabbet_error *error) {
    rabbet_backend_model *model = *out_model = calloc(1, sizeof *model);
    if (!model)
        return fail_memory(error);
    model->api = &runtime->api;
    model->weights = -1;
    model->environment = is_on_gpu(request) ? runtime->gpu : runtime->cpu;
    model->accelerators = is_on_gpu(request) ? litert_gpu_accelerators(model->api) : LRT_CPU;
    if (is_on_gpu(request))
        TRY(litert_check_gpu_usable(error));
    litert_forget_complaints();
    return model->environment ? litert_choose_options(model, request, error)
                              : fail(error, RABBET_UNSUPPORTED, "it has found no GPU");
}

static rabbet_status pack_weights(rabbet_backend_model *model, const char *folder, rabbet_error *error) {
    path_buffer path;
    TRY(litert_check_weight_cache(model->file, error));
    TRY(path_format(&path, error, "%s/" WEIGHTS_FILE, folder));
    model->weights = open(path.text, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    if (model->weights < 0)
        return fail_system(error, "cannot create '%s'", path.text);
    lrt_compiled_model *compiled;
    TRY(litert_create_compiled(model, &compiled, error));
    model->api->DestroyCompiledModel(compiled);
    /* Given a file without weights, the vendor would try to fill it at each load. */
    if (lseek(model->weights, 0, SEEK_END) <= 0 && unlink(path.text) != 0)
        return fail_system(error, "cannot remove '%s'", path.text);
    return RABBET_OK;
}

static rabbet_status write_graph(const rabbet_backend_request *request, const char *path, rabbet_error *error) {
    arena memory = {0};
    mapping file;
    rabbet_status status =
        tflite_copy_late_outputs((mapping){request->source, request->source_size}, &memory, &file, error);
    if (status == RABBET_OK)
        status = file_create(path, file.bytes, file.size, error);
    arena_free(&memory);
    return status;
}

static rabbet_status compile(rabbet_backend_model *model, const rabbet_backend_request *request, rabbet_error *error) {
    path_buffer path;
    TRY(path_format(&path, error, "%s/" MODEL_FILE, request->artefact_dir));
    TRY(write_graph(request, path.text, error));
    TRY(litert_read_graph(model, path.text, error));
    bool packs = request->optimize && !request->plain_form && !is_on_gpu(request);
    return packs ? pack_weights(model, request->artefact_dir, error) : RABBET_OK;
}

rabbet_status litert_compile(rabbet_backend_runtime *runtime, const rabbet_backend_request *request,
                             rabbet_error *error) {
    rabbet_backend_model *model;
    rabbet_status status = create_model(runtime, request, &model, error);
    if (status == RABBET_OK)
        status = compile(model, request, error);
    litert_destroy_model(model);
    return status;
}

static bool has_declared_shapes(const rabbet_backend_request *request) {
    bool declared = !request->fixed_shapes;
    for (size_t i = 0; declared && i < request->input_count; i++)
        for (size_t axis = 0; axis < request->inputs[i]->rank; axis++)
            declared &= request->inputs[i]->shape[axis] != RABBET_DYNAMIC;
    return declared;
}

/* The vendor looks at an operator only when it prepares for a run. It takes a dynamic size for 1, which a sound model
 * may refuse. */
static rabbet_status check_operators(rabbet_backend_model *model, const rabbet_backend_request *request,
                                     rabbet_error *error) {
    lrt_layout *layouts = arena_array(&model->memory, request->output_count + 1, sizeof *layouts);
    if (!layouts)
        return fail_memory(error);
    rabbet_status status = litert_check(model->api->GetCompiledModelOutputTensorLayouts(
                                            model->spare, request->entry, request->output_count, layouts, true),
                                        RABBET_COMPILE_FAILED, error);
    return status != RABBET_OK && (has_declared_shapes(request) || strstr(error->message, "unresolved") ||
                                   strstr(error->message, "Select TensorFlow"))
               ? status
               : RABBET_OK;
}

static rabbet_status load(rabbet_backend_model *model, const rabbet_backend_request *request, rabbet_error *error) {
    path_buffer path;
    TRY(path_format(&path, error, "%s/" WEIGHTS_FILE, request->artefact_dir));
    if (!request->loads_source && access(path.text, F_OK) == 0)
        TRY(file_open(AT_FDCWD, path.text, 0, &model->weights, error));
    TRY(path_format(&path, error, "%s/" MODEL_FILE, request->artefact_dir));
    TRY(litert_read_graph(model, path.text, error));
    TRY(litert_match_ports(model, request, error));
    lrt_compiled_model *compiled;
    TRY(litert_create_compiled(model, &compiled, error));
    model->spare = compiled;
    if (request->check_only)
        TRY(check_operators(model, request, error));
    return is_on_gpu(request) ? litert_read_placement(model, compiled, error) : RABBET_OK;
}

rabbet_status litert_load_model(rabbet_backend_runtime *runtime, const rabbet_backend_request *request,
                                rabbet_backend_model **out_model, const char **out_precision, rabbet_error *error) {
    rabbet_backend_model *model;
    rabbet_status status = create_model(runtime, request, &model, error);
    if (status == RABBET_OK)
        status = load(model, request, error);
    if (status != RABBET_OK) {
        litert_destroy_model(model);
        return status;
    }
    *out_model = model;
    /* LiteRtEnvironmentSupportsFP16 is no guide: it says no of a GPU that then rounds to f16. */
    *out_precision = strcmp(request->precision, "f16") == 0 ? "f16" : "f32";
    return RABBET_OK;
}

void litert_destroy_model(rabbet_backend_model *model) {
    if (!model)
        return;
    if (model->spare)
        model->api->DestroyCompiledModel(model->spare);
    if (model->graph)
        model->api->DestroyModel(model->graph);
    file_unmap(&model->file);
    file_close(&model->weights);
    arena_free(&model->memory);
    free(model);
}
