/* The worker's part: unpacking each blob, importing it to learn its ports, and writing the plan. */
#include "executorch/program.h"

#include "backends/extensions.h"
#include "base/checked.h"
#include "base/error.h"
#include "executorch/lower.h"
#include "executorch/plan.h"
#include "formats/json_file.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

typedef struct import {
    const pte_delegate *delegate;
    imported_blob blob;
    /** Its status is RABBET_OK if the backend took the blob. */
    rabbet_error outcome;
    struct import *next;
} import;

typedef struct compilation {
    backend *vendor;
    const rabbet_backend_request *request;
    pte_program program;
    plan_builder plan;
    import *imports;
    size_t blob_count;
} compilation;

static rabbet_status import_blob(backend *vendor, const rabbet_backend_request *request, const char *name,
                                 const delegate_blob *blob, arena *memory, signature *ports, rabbet_error *error) {
    const blob_extension *blobs = backend_extension(&vendor->table, BLOB_EXTENSION);
    if (!blobs)
        return fail(error, RABBET_UNSUPPORTED, "it does not import the blobs of delegates");
    return blobs->unpack(vendor->runtime, request, name, blob, memory, ports, error);
}

rabbet_status blob_compile(backend *vendor, const rabbet_backend_request *request, description *model, arena *memory,
                           rabbet_error *error) {
    named_bytes *specs = arena_array(memory, request->option_count, sizeof *specs);
    if (!specs)
        return fail_memory(error);
    for (size_t i = 0; i < request->option_count; i++) {
        const rabbet_option *option = &request->options[i];
        specs[i] = (named_bytes){option->key, {(const uint8_t *)option->value, strlen(option->value)}};
    }
    delegate_blob blob = {
        .bytes = {request->source, request->source_size}, .specs = specs, .spec_count = request->option_count};
    signature *ports = chosen_entry(&model->entries);
    TRY(import_blob(vendor, request, BARE_BLOB_NAME, &blob, memory, ports, error));
    return signature_finish(ports, memory, error);
}

static bool same_delegate(const pte_delegate *a, const pte_delegate *b) {
    bool same = a->blob.bytes == b->blob.bytes && a->blob.size == b->blob.size && a->spec_count == b->spec_count;
    for (size_t i = 0; same && i < a->spec_count; i++) {
        mapping left = a->specs[i].bytes;
        mapping right = b->specs[i].bytes;
        same = strcmp(a->specs[i].name, b->specs[i].name) == 0 && left.size == right.size &&
               (!left.size || memcmp(left.bytes, right.bytes, left.size) == 0);
    }
    return same;
}

/* Methods often share a blob. NULL when memory has run out. */
static const import *import_once(compilation *work, const pte_delegate *delegate) {
    for (const import *earlier = work->imports; earlier; earlier = earlier->next)
        if (same_delegate(earlier->delegate, delegate))
            return earlier;
    import *added = arena_array(&work->plan.memory, 1, sizeof *added);
    if (!added)
        return NULL;
    *added = (import){.delegate = delegate, .blob.index = work->blob_count, .next = work->imports};
    work->imports = added;
    delegate_blob blob = {delegate->blob, delegate->specs, delegate->spec_count, work->program.named_data,
                          work->program.named_data_count};
    added->outcome.status = import_blob(work->vendor, work->request, plan_blob_name(work->blob_count).text, &blob,
                                        &work->plan.memory, &added->blob.ports, &added->outcome);
    work->blob_count += added->outcome.status == RABBET_OK;
    return added;
}

static rabbet_status compile_method(compilation *work, const pte_method *method, const entry_target *own,
                                    const entry_target *opened, json_t **out_method, rabbet_error *error) {
    if (method->first_call && (own->format != opened->format || strcasecmp(own->device, opened->device) != 0))
        return fail(error, RABBET_UNSUPPORTED, "it is an %s for %s, unlike the entry that was opened; open it by name",
                    own->format->name, own->device);
    const imported_blob **blobs = arena_array(&work->plan.memory, method->step_count, sizeof(const imported_blob *));
    if (!blobs)
        return fail_memory(error);
    for (size_t i = 0; i < method->step_count; i++) {
        if (!method->steps[i].delegate)
            continue;
        const import *found = import_once(work, method->steps[i].delegate);
        if (!found)
            return fail_memory(error);
        TRY(error_forward(error, found->outcome.status, &found->outcome));
        blobs[i] = &found->blob;
        work->plan.has_variables |= found->blob.ports.has_variables;
    }
    return lower_method(&work->plan, method, blobs, out_method, error);
}

static rabbet_status add_method(compilation *work, description *model, size_t index, arena *memory, json_t *methods,
                                rabbet_error *error) {
    signature *entry = &model->entries.items[index];
    size_t chosen = model->entries.chosen;
    json_t *lowered = json_null();
    rabbet_status status = entry->obstacle ? RABBET_OK
                                           : compile_method(work, &work->program.methods[index], &model->targets[index],
                                                            &model->targets[chosen], &lowered, error);
    if (status != RABBET_OK) {
        error_prefix(error, status, "method '%s'", entry->name);
        if ((status != RABBET_UNSUPPORTED && status != RABBET_TENSOR_MISMATCH) || index == chosen)
            return status;
        entry->obstacle = arena_string(memory, error->message);
        if (!entry->obstacle)
            return fail_memory(error);
    }
    return json_array_append_new(methods, lowered) == 0 ? RABBET_OK : fail_memory(error);
}

static rabbet_status write_data(const plan_builder *plan, const char *folder, rabbet_error *error) {
    static const uint8_t padding[PLAN_DATA_ALIGNMENT];
    path_buffer path;
    TRY(path_format(&path, error, "%s/" PLAN_DATA_FILE, folder));
    int file = open(path.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    bool written = file >= 0;
    for (size_t i = 0; written && i < plan->part_count; i++) {
        mapping part = plan->parts[i];
        written = file_write(file, part.bytes, part.size) &&
                  file_write(file, padding, round_up(part.size, PLAN_DATA_ALIGNMENT) - part.size);
    }
    rabbet_status status = written ? RABBET_OK : fail_system(error, "cannot write '%s'", path.text);
    file_close(&file);
    return status;
}

static rabbet_status write_plan(const compilation *work, json_t *methods, rabbet_error *error) {
    path_buffer path;
    TRY(write_data(&work->plan, work->request->artefact_dir, error));
    TRY(path_format(&path, error, "%s/" PLAN_FILE, work->request->artefact_dir));
    json_auto_t *plan = json_pack("{s:I, s:O, s:O}", "blobs", (json_int_t)work->blob_count, "cells", work->plan.cells,
                                  "methods", methods);
    return json_file_create(path.text, plan, error);
}

static rabbet_status compile(compilation *work, description *model, arena *memory, rabbet_error *error) {
    TRY(pte_read((mapping){work->request->source, work->request->source_size}, &work->plan.memory, &work->program,
                 error));
    json_auto_t *methods = json_array();
    for (size_t i = 0; i < model->entries.count; i++)
        TRY(add_method(work, model, i, memory, methods, error));
    /* A reset must reach the variables whichever entry the session is at. */
    for (size_t i = 0; i < model->entries.count; i++)
        model->entries.items[i].has_variables = work->plan.has_variables;
    return write_plan(work, methods, error);
}

rabbet_status program_compile(backend *vendor, const rabbet_backend_request *request, description *model, arena *memory,
                              rabbet_error *error) {
    compilation work = {.vendor = vendor, .request = request};
    rabbet_status status = compile(&work, model, memory, error);
    plan_builder_destroy(&work.plan);
    return status;
}
