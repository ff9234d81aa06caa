/* Handing a source to tasks, and making sure that it did not change under them. */
#include "compile/source.h"

#include "base/error.h"
#include "base/json.h"
#include "base/source_digest.h"
#include "formats/file_tree.h"
#include "formats/onnx/genai_config.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

enum {
    OUTPUT_PER_SOURCE_BYTE = 16
};

/* A descriptor that can write must not reach the worker, so that source is copied like bytes. */
static rabbet_status run_in_worker(model_source *source, const compile_environment *environment, worker_order *order,
                                   json_t **out_result, rabbet_error *error) {
    int copy = -1;
    if (source->bytes.bytes && source->file < 0) {
        TRY(file_from_bytes(source->bytes.bytes, source->bytes.size, &source->file, error));
    } else if (!source->bytes.bytes && (fcntl(source->file, F_GETFL) & O_ACCMODE) != O_RDONLY) {
        mapping mapped;
        TRY(file_map(source->file, source->name, &mapped, error));
        rabbet_status status = file_from_bytes(mapped.bytes, mapped.size, &copy, error);
        file_unmap(&mapped);
        TRY(status);
    }
    worker_settings settings = environment->worker;
    if (!settings.output_bytes)
        settings.output_bytes = (UINT64_C(1) << 30) + OUTPUT_PER_SOURCE_BYTE * source->total_bytes;
    order->source = copy >= 0 ? copy : source->file;
    rabbet_status status = worker_run(&settings, order, environment->work, out_result, error);
    file_close(&copy);
    return status;
}

static rabbet_status run_here(const model_source *source, progress *work, json_t *task, backend *vendor,
                              json_t **out_result, rabbet_error *error) {
    mapping mapped = {0};
    if (!source->bytes.bytes)
        TRY(file_map(source->file, source->name, &mapped, error));
    task_run run = {
        .task = task, .source = source->bytes.bytes ? source->bytes : mapped, .vendor = vendor, .work = work};
    rabbet_status status = task_perform(&run, out_result, error);
    task_end(&run);
    if (status == RABBET_OK && vendor && !json_object_get(*out_result, "check"))
        status = facts_set_check(*out_result, CHECK_UNCHECKED, "without a worker, a crash would be the application's",
                                 error);
    progress_end(work, "");
    file_unmap(&mapped);
    if (status == RABBET_OK && json_object_set_new(*out_result, "isolation", json_string("none")) != 0)
        return fail_memory(error);
    return status;
}

static rabbet_status check_file_unchanged(int file, const char *name, const file_identity *before, progress *work,
                                          rabbet_error *error) {
    file_identity now = *before;
    TRY(file_get_stamp(file, name, &now.stamp, error));
    bool same = file_stamps_equal(&now.stamp, &before->stamp);
    if (same && !before->stamp_is_proof)
        TRY(identify_file(NULL, file, name, work, &now, error));
    if (!same || strcmp(now.content.hex, before->content.hex) != 0)
        return fail(error, RABBET_CORRUPT_MODEL, "'%s' changed while it was being opened", name);
    return RABBET_OK;
}

static rabbet_status check_path_unchanged(const char *path, const file_identity *before, progress *work,
                                          rabbet_error *error) {
    int file;
    TRY(file_open(AT_FDCWD, path, 0, &file, error));
    rabbet_status status = check_file_unchanged(file, path, before, work, error);
    file_close(&file);
    return status;
}

/* Each known file is checked by itself, so a count shows whether there is a new one. */
static rabbet_status check_folder_unchanged(const model_source *source, rabbet_error *error) {
    arena memory = {0};
    file_tree tree;
    rabbet_status status = tree_list(source->folder, &memory, &tree, error);
    arena_free(&memory);
    if (status == RABBET_OK && tree.count != source->file_count)
        return fail(error, RABBET_CORRUPT_MODEL, "'%s' changed while it was being opened", source->folder);
    return status;
}

static rabbet_status check_unchanged(const model_source *source, progress *work, rabbet_error *error) {
    if (source->opened_by_path)
        TRY(check_path_unchanged(source->path, &source->identity, work, error));
    else if (!source->bytes.bytes)
        TRY(check_file_unchanged(source->file, source->name, &source->identity, work, error));
    for (size_t i = 0; !source->graph && i < source->file_count; i++)
        TRY(check_path_unchanged(source->files[i].path, &source->files[i].identity, work, error));
    return source->folder ? check_folder_unchanged(source, error) : RABBET_OK;
}

/* Fails unless the source is still what was digested. A result may be set even after a failure. */
static rabbet_status run_task(model_source *source, const compile_environment *environment, worker_order *order,
                              json_t **out_result, rabbet_error *error) {
    if (!order->task)
        return fail_memory(error);
    TRY(turn_take(environment->turns, environment->work, error));
    rabbet_status status =
        environment->worker.sandbox == RABBET_SANDBOX_OFF
            ? run_here(source, environment->work, order->task, (backend *)order->vendor, out_result, error)
            : run_in_worker(source, environment, order, out_result, error);
    turn_give_back(environment->turns);
    /* Also after a failure, which must not be held against bytes that were never read. */
    if (status != RABBET_CANCELLED)
        TRY(check_unchanged(source, environment->work, error));
    return status;
}

/* Another build's reader may find other things in the same bytes. */
static digest name_note(const digest *content) {
    return digest_of_pair(content->hex, source_digest);
}

rabbet_status source_list_files(model_source *source, const compile_environment *environment, json_t **out_listing,
                                rabbet_error *error) {
    digest name = name_note(&source->identity.content);
    *out_listing = note_read(environment->cache_dir, "files", name.hex);
    if (*out_listing)
        return RABBET_OK;
    json_auto_t *task = task_for_listing(source->format->name);
    TRY(run_task(source, environment, &(worker_order){.task = task}, out_listing, error));
    note_write(environment->cache_dir, "files", name.hex, *out_listing);
    return RABBET_OK;
}

static rabbet_status write_graph_data(model_source *source, rabbet_error *error) {
    TRY(scratch_make(&source->data_dir, error));
    source->files = arena_array(&source->memory, 1, sizeof *source->files);
    const char *path = arena_format(&source->memory, "%s/" GRAPH_DATA_NAME, source->data_dir.path);
    if (!source->files || !path)
        return fail_memory(error);
    source->files[source->file_count++].path = path;
    return graph_write_data(&source->lowered, path, error);
}

static rabbet_status find_paths(model_source *source, task_paths *out_paths, rabbet_error *error) {
    *out_paths = (task_paths){.source_path = source->opened_by_path ? source->path : NULL};
    if (source->lowered.piece_count && !source->data_dir.path)
        TRY(write_graph_data(source, error));
    out_paths->source_dir = source->data_dir.path;
    if (!source->file_count || source->graph)
        return RABBET_OK;
    path_buffer folder;
    TRY(path_format(&folder, error, "%s", source->path));
    path_to_parent(&folder);
    out_paths->source_dir = arena_string(&source->memory, folder.text);
    out_paths->weights_path = source->format->weights_suffix ? source->files[0].path : NULL;
    return out_paths->source_dir ? RABBET_OK : fail_memory(error);
}

/* Lets the task read the source's files. */
static rabbet_status run_on_files(model_source *source, const compile_environment *environment, worker_order order,
                                  json_t **out_result, rabbet_error *error) {
    json_auto_t *readable = json_array();
    if (source->opened_by_path)
        readable = json_push(readable, json_path(source->path));
    if (source->folder)
        readable = json_push(readable, json_path(source->folder));
    for (size_t i = 0; i < source->file_count; i++)
        readable = json_push(readable, json_path(source->files[i].path));
    path_buffer config;
    if (order.vendor && source->path && genai_config_path(source->path, &config, NULL) == RABBET_OK &&
        access(config.text, R_OK) == 0)
        readable = json_push(readable, json_path(config.text));
    order.readable = readable;
    return readable ? run_task(source, environment, &order, out_result, error) : fail_memory(error);
}

rabbet_status source_survey(model_source *source, const compile_environment *environment, json_t **out_survey,
                            rabbet_error *error) {
    digest name = name_note(&source->content);
    *out_survey = note_read(environment->cache_dir, "modules", name.hex);
    if (*out_survey)
        return RABBET_OK;
    task_paths paths;
    TRY(find_paths(source, &paths, error));
    json_auto_t *task = task_for_surveying(paths.source_dir);
    TRY(run_on_files(source, environment, (worker_order){.task = task}, out_survey, error));
    note_write(environment->cache_dir, "modules", name.hex, *out_survey);
    return RABBET_OK;
}

rabbet_status source_compile(model_source *source, const compile_environment *environment, backend *vendor,
                             json_t *recipe, const char *artefact_dir, json_t **out_facts, rabbet_error *error) {
    task_paths paths;
    TRY(find_paths(source, &paths, error));
    paths.artefact_dir = artefact_dir;
    paths.model_path = source->path;
    if (source->attachment.bytes) {
        path_buffer path;
        TRY(path_format(&path, error, "%s/" TASK_ATTACHMENT, artefact_dir));
        TRY(file_create(path.text, source->attachment.bytes, source->attachment.size, error));
    }
    json_auto_t *task = task_for_compiling(recipe, &paths, environment->threads);
    return run_on_files(source, environment,
                        (worker_order){.task = task,
                                       .vendor = vendor,
                                       .output_dir = artefact_dir,
                                       .inputs = environment->check_inputs,
                                       .input_count = environment->check_input_count},
                        out_facts, error);
}
