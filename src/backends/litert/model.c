/* Compiling and loading with LiteRT.
 *
 * The artefacts are the file, once the vendor has verified it, and the weights as XNNPACK packs them. Sessions map
 * both, so they share them. The plain form is the file alone. Of a bundle they are its decoder's, and its embedder.
 */
#include "backends/litert/litert.h"
#include "base/error.h"
#include "formats/litertlm/litertlm.h"
#include "rewrite/tflite/tflite_edit.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include <unistd.h>

#define MODEL_FILE "model.tflite"
#define EMBEDDER_FILE "embedder.tflite"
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
    model->threads = request->threads;
    model->opened_entry = request->entry;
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

static rabbet_status write_graph(mapping source, const char *folder, const char *name, path_buffer *out_path,
                                 rabbet_error *error) {
    arena memory = {0};
    mapping file;
    TRY(path_format(out_path, error, "%s/%s", folder, name));
    rabbet_status status = tflite_copy_late_outputs(source, &memory, &file, error);
    if (status == RABBET_OK)
        status = file_create(out_path->text, file.bytes, file.size, error);
    arena_free(&memory);
    return status;
}

/* Leaves `source` at the decoder, which a bundle that has been described as runnable has. */
static rabbet_status write_embedder(mapping *source, const char *folder, rabbet_error *error) {
    litertlm_bundle bundle;
    path_buffer path;
    TRY(litertlm_read(*source, &bundle, error));
    *source = litertlm_find(&bundle, LITERTLM_TFLITE, LITERTLM_DECODER)->content;
    const litertlm_section *embedder = litertlm_find(&bundle, LITERTLM_TFLITE, LITERTLM_EMBEDDER);
    return embedder ? write_graph(embedder->content, folder, EMBEDDER_FILE, &path, error) : RABBET_OK;
}

static rabbet_status compile(rabbet_backend_model *model, const rabbet_backend_request *request, rabbet_error *error) {
    path_buffer path;
    mapping source = {request->source, request->source_size};
    if (strcmp(request->format, litertlm_format.name) == 0)
        TRY(write_embedder(&source, request->artefact_dir, error));
    TRY(write_graph(source, request->artefact_dir, MODEL_FILE, &path, error));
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

/* It only looks rows up, which gains nothing from threads or a GPU. */
static rabbet_status load_embedder(const rabbet_backend_runtime *runtime, rabbet_backend_model *model, const char *path,
                                   rabbet_error *error) {
    rabbet_backend_request request = {.threads = 1, .device = "cpu", .precision = "f32", .optimize = true};
    entry_list entries;
    TRY(create_model(runtime, &request, &model->embedder, error));
    TRY(litert_read_graph(model->embedder, path, error));
    TRY(litert_match_ports(model->embedder, &entries, error));
    model->embedder_ports = litertlm_embedder_entry(&entries);
    if (!model->embedder_ports)
        return fail(error, RABBET_UNSUPPORTED, "the bundle's embedder has no signature for one token");
    model->embedder->opened_entry = (size_t)(model->embedder_ports - entries.items);
    return RABBET_OK;
}

static rabbet_status load(const rabbet_backend_runtime *runtime, rabbet_backend_model *model,
                          const rabbet_backend_request *request, rabbet_error *error) {
    path_buffer path;
    entry_list entries;
    TRY(path_format(&path, error, "%s/" EMBEDDER_FILE, request->artefact_dir));
    if (access(path.text, F_OK) == 0)
        TRY(load_embedder(runtime, model, path.text, error));
    TRY(path_format(&path, error, "%s/" WEIGHTS_FILE, request->artefact_dir));
    if (!request->loads_source && access(path.text, F_OK) == 0)
        TRY(file_open(AT_FDCWD, path.text, 0, &model->weights, error));
    TRY(path_format(&path, error, "%s/" MODEL_FILE, request->artefact_dir));
    TRY(litert_read_graph(model, path.text, error));
    TRY(litert_match_ports(model, &entries, error));
    if (entries.count != request->entry_count)
        return fail(error, RABBET_CORRUPT_DATA, "its file has %zu signatures, not %zu", entries.count,
                    request->entry_count);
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
        status = load(runtime, model, request, error);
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
    litert_destroy_model(model->embedder);
    if (model->spare)
        model->api->DestroyCompiledModel(model->spare);
    if (model->graph)
        model->api->DestroyModel(model->graph);
    file_unmap(&model->file);
    file_close(&model->weights);
    arena_free(&model->memory);
    free(model);
}
