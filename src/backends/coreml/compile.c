/* The worker's part: from any of the formats to a compiled model and its record. */
#include "backends/coreml/coreml.h"

#include "base/digest.h"
#include "base/error.h"
#include "base/text.h"

#include <string.h>

typedef struct compilation {
    const objc_api *api;
    const rabbet_backend_request *request;
    arena *memory;
    /** Every format is brought into this form. */
    coreml_blob source;
    ml_record record;
} compilation;

static rabbet_status choose_function(compilation *work, const char *name, rabbet_error *error) {
    const coreml_function *function;
    TRY(coreml_find_function(&work->source.model, name, &function, error));
    work->record.function = *function;
    work->record.stateful = function->states.count > 0;
    work->record.precision = work->source.model.precision;
    return RABBET_OK;
}

/* The list is copied, since a blob's may have been cut short. */
static rabbet_status append_watched(compilation *work, const coreml_feature *feature, rabbet_error *error) {
    coreml_features *outputs = &work->record.function.outputs;
    coreml_feature *items = arena_array(work->memory, outputs->count + 1, sizeof *items);
    if (!items)
        return fail_memory(error);
    for (size_t i = 0; i < outputs->count; i++)
        items[i] = outputs->items[i];
    items[outputs->count] = *feature;
    *outputs = (coreml_features){items, outputs->count + 1};
    work->record.watched_count++;
    return RABBET_OK;
}

/* A name that is not there is left for the load to tell of: it may be a port's, or another delegate's. */
static rabbet_status watch(compilation *work, const char *name, rabbet_error *error) {
    const coreml_function *function = &work->record.function;
    if (coreml_find_feature(&function->outputs, name))
        return RABBET_OK;
    if (!work->source.spec.size)
        return fail(error, RABBET_UNSUPPORTED,
                    "'%.200s' cannot be watched in a model that is compiled already; open its package", name);
    rabbet_status status = coreml_expose_tensor(&work->source.spec, function->name, name, work->memory, error);
    if (status != RABBET_OK)
        return status == RABBET_NOT_FOUND ? RABBET_OK : status;
    coreml_model extended;
    TRY(coreml_read_spec(work->source.spec, work->memory, &extended, error));
    TRY(coreml_find_function(&extended, function->name, &function, error));
    return append_watched(work, &function->outputs.items[function->outputs.count - 1], error);
}

/* `shared` is NULL, or names a compiled model that other records may use too. */
static rabbet_status store(compilation *work, const char *name, const char *shared, rabbet_error *error) {
    const rabbet_backend_request *request = work->request;
    if (request->option_count)
        return fail(error, RABBET_INVALID_ARGUMENT,
                    "Core ML has no option '%.200s'; the device chooses its compute units", request->options[0].key);
    for (size_t i = 0; i < request->watch_count; i++)
        TRY(watch(work, request->watch[i], error));
    const char *folder =
        arena_format(work->memory, "%s.mlmodelc", shared && !work->record.watched_count ? shared : name);
    if (!folder)
        return fail_memory(error);
    work->record.folder = folder;
    if (!ml_is_stored(request->artefact_dir, folder))
        TRY(work->source.spec.size ? ml_store_compiled(work->api, request->artefact_dir, folder, &work->source, error)
                                   : ml_store_files(request->artefact_dir, folder, &work->source, error));
    if (!ml_is_stored(request->artefact_dir, folder))
        return fail(error, RABBET_COMPILE_FAILED, "the compiled model has no " COREML_DATA);
    return ml_record_write(request->artefact_dir, name, &work->record, error);
}

static rabbet_status read_files(compilation *work, mapping main_file, rabbet_error *error) {
    const rabbet_backend_request *request = work->request;
    coreml_blob *source = &work->source;
    if (strcmp(request->format, mlmodelc_format.name) == 0) {
        TRY(coreml_read_compiled(main_file, work->memory, &source->model, error));
        return ml_map_tree(source, work->memory, request->source_dir, error);
    }
    source->spec = main_file;
    TRY(coreml_read_spec(main_file, work->memory, &source->model, error));
    for (size_t i = 0; i < request->source_file_count; i++)
        TRY(ml_map_file(source, work->memory, request->source_dir, request->source_files[i].name, error));
    return RABBET_OK;
}

rabbet_status ml_compile(rabbet_backend_runtime *runtime, const rabbet_backend_request *request, rabbet_error *error) {
    arena memory = {0};
    compilation work = {.api = &runtime->api, .request = request, .memory = &memory};
    mapping file = {request->source, request->source_size};
    const char *entry = request->entries[request->entry]->name;
    bool is_blob = strcmp(request->format, coreml_blob_format.name) == 0;
    rabbet_status status =
        is_blob ? coreml_read_blob(file, &memory, &work.source, error) : read_files(&work, file, error);
    if (status == RABBET_OK)
        status = choose_function(&work, entry[0] ? entry : NULL, error);
    if (status == RABBET_OK)
        status = store(&work, BARE_BLOB_NAME, NULL, error);
    if (!is_blob)
        ml_unmap_files(&work.source);
    arena_free(&memory);
    return status;
}

static void take_any_type(const port_list *ports) {
    for (size_t i = 0; i < ports->count; i++)
        port_at(ports, i)->info.dtype = RABBET_DTYPE_UNKNOWN;
}

rabbet_status ml_unpack_blob(rabbet_backend_runtime *runtime, const rabbet_backend_request *request, const char *name,
                             const delegate_blob *blob, arena *memory, signature *ports, rabbet_error *error) {
    compilation work = {.api = &runtime->api, .request = request, .memory = memory};
    mapping file = blob->bytes;
    const char *function;
    TRY(coreml_follow_reference(&file, blob->named_data, blob->named_data_count, memory, &function, error));
    TRY(coreml_read_blob(file, memory, &work.source, error));
    /* A model of one function does not name it. */
    TRY(choose_function(&work, work.source.model.functions[0].name ? function : NULL, error));
    TRY(coreml_describe_function(&work.source.model, &work.record.function, memory, ports, error));
    if (ports->obstacle)
        return fail(error, RABBET_UNSUPPORTED, "%s", ports->obstacle);
    take_any_type(&ports->inputs);
    take_any_type(&ports->outputs);
    /* Methods that refer to the same data are compiled and stored once. */
    return store(&work, name, file.bytes == blob->bytes.bytes ? NULL : checksum_of(file.bytes, file.size).hex, error);
}
