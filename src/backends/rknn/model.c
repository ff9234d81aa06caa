/* Compiling and loading for RKNN.
 *
 * A .rknn file is compiled already. The artefacts are the file and its origin, so that the application parses nothing.
 * The worker has no NPU, and never hands the file to the vendor.
 */
#include "backends/rknn/rockchip.h"
#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "formats/json_file.h"
#include "platform/folder.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MODEL_FILE "model.rknn"
#define ORIGIN_FILE "origin.json"

rabbet_status rockchip_compile(rabbet_backend_runtime *runtime, const rabbet_backend_request *request,
                               rabbet_error *error) {
    (void)runtime;
    rknn_origin origin;
    json_auto_t *channels_last = NULL;
    TRY(rknn_read_origin((mapping){request->source, request->source_size}, &origin, &channels_last, error));
    path_buffer path;
    TRY(path_format(&path, error, "%s/" MODEL_FILE, request->artefact_dir));
    TRY(file_create(path.text, request->source, request->source_size, error));
    TRY(path_format(&path, error, "%s/" ORIGIN_FILE, request->artefact_dir));
    json_auto_t *record =
        json_pack("{s:o, s:o, s:O, s:i, s:s, s:b}", "toolkit", json_readable(origin.toolkit), "chips",
                  json_readable(origin.chips), "channels_last", channels_last, "shapes", (int)origin.shapes,
                  "custom_operators", origin.custom_operators, "is_encrypted", origin.is_encrypted);
    return json_file_create(path.text, record, error);
}

/* Callers give images in the order of the source model. A shape cannot tell which that is when C, H and W are equal.
 * An encrypted model does not tell it, and takes the runtime's. Outputs need nothing, as the toolkit compiles in a
 * transpose back to that order. */
static rabbet_status choose_orders(rabbet_backend_model *model, const rabbet_backend_request *request,
                                   const json_t *channels_last, rabbet_error *error) {
    model->orders = arena_array(&model->memory, model->port_count, sizeof *model->orders);
    if (!model->orders)
        return fail_memory(error);
    for (size_t i = 0; i < model->input_count; i++)
        if (model->origin.is_encrypted || json_is_true(json_object_get(channels_last, request->inputs[i]->name)))
            model->orders[i] = CHANNELS_LAST;
    return RABBET_OK;
}

static rabbet_status read_artefacts(rabbet_backend_model *model, const rabbet_backend_request *request,
                                    rabbet_error *error) {
    const char *folder = request->artefact_dir;
    path_buffer path;
    TRY(path_format(&path, error, "%s/" ORIGIN_FILE, folder));
    json_auto_t *record = NULL;
    TRY(json_file_read(path.text, &record, error));
    rknn_origin *origin = &model->origin;
    text_append(origin->toolkit, sizeof origin->toolkit, "%s", json_text_at(record, "toolkit"));
    text_append(origin->chips, sizeof origin->chips, "%s", json_text_at(record, "chips"));
    origin->shapes = (rknn_shapes)json_integer_value(json_object_get(record, "shapes"));
    text_append(origin->custom_operators, sizeof origin->custom_operators, "%s",
                json_text_at(record, "custom_operators"));
    origin->is_encrypted = json_is_true(json_object_get(record, "is_encrypted"));
    TRY(choose_orders(model, request, json_object_get(record, "channels_last"), error));
    TRY(path_format(&path, error, "%s/" MODEL_FILE, folder));
    return file_map_path(path.text, &model->file, error);
}

/* The major and minor numbers as one; 0 if there are none. */
static unsigned long release_of(const char *version) {
    char *rest;
    unsigned long major = strtoul(version, &rest, 10);
    return *rest == '.' ? major * 1000 + strtoul(rest + 1, NULL, 10) : 0;
}

static void warn_of_older_runtime(const rabbet_backend_model *model) {
    const rabbet_backend_runtime *runtime = model->runtime;
    if (!release_of(runtime->version) || release_of(runtime->version) >= release_of(model->origin.toolkit))
        return;
    char message[1024];
    snprintf(
        message, sizeof message,
        "the model is from toolkit %s, but '%.700s' is the older version %s; verify its results, or update the library",
        model->origin.toolkit, runtime->host->library_path, runtime->version);
    vendor_log(runtime->host, RABBET_LOG_WARNING, ROCKCHIP_NAME, message);
}

static void drop_original(rabbet_backend_model *model) {
    if (model->has_original)
        model->api->destroy(model->original);
    model->has_original = false;
}

static rabbet_status create_original(rabbet_backend_model *model, rabbet_error *error) {
    if (!model->has_original)
        TRY(rockchip_create_context(model, &model->original, error));
    model->has_original = true;
    return RABBET_OK;
}

static rabbet_status load(rabbet_backend_model *model, rabbet_backend_request *request, rabbet_error *error) {
    TRY(read_artefacts(model, request, error));
    if (request->check_only)
        return RABBET_OK;
    if (model->origin.is_encrypted) {
        TRY(create_original(model, error));
        TRY(rockchip_learn_ports(model, request, error));
        TRY(choose_orders(model, request, NULL, error));
    }
    bool synced = model->syncs_caches;
    TRY(rockchip_read_options(model, request, error));
    /* That choice is among the flags that a context is made with. */
    if (model->syncs_caches != synced)
        drop_original(model);
    TRY(create_original(model, error));
    warn_of_older_runtime(model);
    TRY(rockchip_query_sets(model, request, error));
    TRY(rockchip_complete_ports(model, request, error));
    if (model->origin.custom_operators[0])
        vendor_log(model->runtime->host, RABBET_LOG_WARNING, ROCKCHIP_NAME, rockchip_blame(model).text);
    TRY(rockchip_probe_cores(model, error));
    if (!model->api->dup_context) {
        drop_original(model);
        vendor_log(model->runtime->host, RABBET_LOG_INFO, ROCKCHIP_NAME,
                   "the runtime has no rknn_dup_context, so each session loads the weights again");
    }
    return RABBET_OK;
}

/* The runtime tells nothing of the layers, so the ports speak for them. The NPU's only float type is f16. */
static const char *precision_of(const rabbet_backend_model *model) {
    for (size_t i = 0; model->set_count && i < model->port_count; i++)
        if (model->sets[0].forms[i].scale != 0)
            return rabbet_dtype_name(model->sets[0].forms[i].dtype);
    return "f16";
}

rabbet_status rockchip_load_model(rabbet_backend_runtime *runtime, const rabbet_backend_request *request,
                                  rabbet_backend_model **out_model, const char **out_precision, rabbet_error *error) {
    rabbet_backend_model *model = malloc(sizeof *model);
    if (!model)
        return fail_memory(error);
    *model = (rabbet_backend_model){.runtime = runtime,
                                    .api = &runtime->api,
                                    .input_count = request->input_count,
                                    .port_count = request->input_count + request->output_count,
                                    .syncs_caches = runtime->api.mem_sync != NULL};
    pthread_mutex_init(&model->lock, NULL);
    model->forks = (fork_watch){.lock = &model->lock};
    fork_watch_start(&model->forks);
    rabbet_backend_request completed = *request;
    rabbet_status status = load(model, &completed, error);
    if (status != RABBET_OK) {
        rockchip_destroy_model(model);
        return status;
    }
    *out_model = model;
    *out_precision = precision_of(model);
    return RABBET_OK;
}

void rockchip_destroy_model(rabbet_backend_model *model) {
    drop_original(model);
    fork_watch_stop(&model->forks);
    pthread_mutex_destroy(&model->lock);
    file_unmap(&model->file);
    arena_free(&model->memory);
    free(model);
}
