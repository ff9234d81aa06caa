/* Read, rewrite, compile, load back. */
#include "compile/task.h"

#include "backends/extensions.h"
#include "base/error.h"
#include "base/text.h"
#include "compile/recipe.h"
#include "compile/refusal.h"
#include "compile/target.h"
#include "executorch/program.h"
#include "formats/format.h"
#include "platform/folder.h"
#include "rewrite/rewrite.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

json_t *task_for_listing(const char *format) {
    return json_pack("{s:s}", "format", format);
}

json_t *task_for_surveying(const char *source_dir) {
    return json_pack("{s:s, s:b, s:o}", "format", onnx_format.name, "survey", true, "source_dir",
                     json_path(source_dir));
}

json_t *task_for_compiling(json_t *recipe, const task_paths *paths, uint32_t threads) {
    return json_pack("{s:s, s:O, s:o, s:o, s:o, s:o, s:o, s:i}", "format", json_text_at(recipe, "format"), "recipe",
                     recipe, "artefact_dir", json_path(paths->artefact_dir), "source_path",
                     json_path(paths->source_path), "source_dir", json_path(paths->source_dir), "weights_path",
                     json_path(paths->weights_path), "model_path", json_path(paths->model_path), "threads",
                     (int)threads);
}

task_paths task_get_paths(const json_t *task, arena *memory) {
    return (task_paths){
        .artefact_dir = json_path_value(json_object_get(task, "artefact_dir"), memory),
        .source_path = json_path_value(json_object_get(task, "source_path"), memory),
        .source_dir = json_path_value(json_object_get(task, "source_dir"), memory),
        .weights_path = json_path_value(json_object_get(task, "weights_path"), memory),
        .model_path = json_path_value(json_object_get(task, "model_path"), memory),
    };
}

static rabbet_status list_files(const description *model, json_t **out_result, rabbet_error *error) {
    /* No backend would do better, so none is started. */
    if (model->entries.count == 1 && model->entries.items[0].obstacle)
        return fail(error, RABBET_UNSUPPORTED, "%s", model->entries.items[0].obstacle);
    json_t *files = json_array();
    for (size_t i = 0; i < model->file_count; i++)
        files = json_push(files, json_pack("[s, I]", model->files[i].name, (json_int_t)model->files[i].needed_bytes));
    *out_result = json_pack("{s:o, s:o}", "files", files, "targets", targets_to_json(model));
    return *out_result ? RABBET_OK : fail_memory(error);
}

static rabbet_status list_external(const description *model, const onnx_written *written, mapping packed, arena *memory,
                                   rabbet_backend_request *request, rabbet_error *error) {
    rabbet_backend_file *files = arena_array(memory, model->file_count, sizeof *files);
    if (!files)
        return fail_memory(error);
    request->source_files = files;
    for (size_t i = 0; i < model->file_count; i++)
        if (model->files[i].name[0])
            files[request->source_file_count++].name = model->files[i].name;
    const onnx_piece packed_piece = {PACKED_FILE_NAME, 0, packed};
    for (size_t i = 0; i <= written->piece_count; i++) {
        const onnx_piece *made = i < written->piece_count ? &written->pieces[i] : &packed_piece;
        rabbet_backend_file *file =
            bsearch(&made->file, files, request->source_file_count, sizeof *files, text_compare);
        if (file)
            *file = (rabbet_backend_file){made->file, made->bytes.bytes, made->bytes.size};
    }
    return RABBET_OK;
}

static rabbet_status compile(backend *vendor, const model_format *format, const rabbet_backend_request *request,
                             description *model, arena *memory, rabbet_error *error) {
    if (format == &executorch_format)
        return program_compile(vendor, request, model, memory, error);
    if (format->is_blob)
        return blob_compile(vendor, request, model, memory, error);
    return vendor->table.compile(vendor->runtime, request, error);
}

static rabbet_status load_back(model_runner runner, rabbet_backend_request *request, rabbet_error *error) {
    rabbet_backend_model *model;
    const char *precision;
    request->check_only = true;
    rabbet_status status = runner.table->load_model(runner.runtime, request, &model, &precision, error);
    /* For the plain form, this load is the vendor's own verdict on the source. */
    if (status != RABBET_OK)
        return request->plain_form ? status : fail_within(error, status, "the compiled model does not load back");
    runner.table->destroy_model(model);
    return RABBET_OK;
}

static rabbet_status compile_and_load_back(backend *vendor, const model_format *format, rabbet_backend_request request,
                                           description *model, progress *work, arena *memory, rabbet_error *error) {
    progress_begin(work, RABBET_STAGE_COMPILE);
    TRY(compile(vendor, format, &request, model, memory, error));
    TRY(progress_check(work, error));
    progress_begin(work, RABBET_STAGE_CHECK);
    return load_back(runner_for(vendor, format), &request, error);
}

const forms_extension *task_forms(const backend *vendor, const model_format *format) {
    return format == &executorch_format || format->is_blob ? NULL : backend_extension(&vendor->table, FORMS_EXTENSION);
}

/* Makes the backend's usual form, or else its plain one. `out_flaw` is then why the usual one would not do. */
static rabbet_status make_artefacts(backend *vendor, const model_format *format, rabbet_backend_request *request,
                                    description *model, progress *work, arena *memory, const char **out_flaw,
                                    rabbet_error *error) {
    rabbet_status status = compile_and_load_back(vendor, format, *request, model, work, memory, error);
    /* Passing a limit is not the form's fault: the entry would outlast the limit, which is no part of its key. */
    bool is_the_forms_fault =
        status == RABBET_COMPILE_FAILED || status == RABBET_UNSUPPORTED || status == RABBET_CORRUPT_DATA;
    if (request->plain_form || !task_forms(vendor, format) || !is_the_forms_fault ||
        failure_blames_machine(error->message) || failure_may_pass(error->message) ||
        folder_is_full(request->artefact_dir))
        return status;
    *out_flaw = arena_string(memory, error->message);
    if (!*out_flaw)
        return fail_memory(error);
    TRY(folder_clear(request->artefact_dir, error));
    request->plain_form = true;
    return compile_and_load_back(vendor, format, *request, model, work, memory, error);
}

/* It must not become one of the artefacts. */
static rabbet_status take_attachment(const task_paths *paths, mapping *out_bytes, rabbet_error *error) {
    path_buffer path;
    TRY(path_format(&path, error, "%s/" TASK_ATTACHMENT, paths->artefact_dir));
    TRY(file_map_path(path.text, out_bytes, error));
    return unlink(path.text) == 0 ? RABBET_OK : fail_system(error, "cannot remove '%s'", path.text);
}

/* The vendor copies the packed weights among the artefacts, so this file needs no name. */
static rabbet_status create_packed_file(const task_paths *paths, int *out_file, rabbet_error *error) {
    path_buffer path;
    TRY(path_format(&path, error, "%s/" PACKED_FILE_NAME, paths->artefact_dir));
    *out_file = open(path.text, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    return *out_file >= 0 && unlink(path.text) == 0 ? RABBET_OK : fail_system(error, "cannot make '%s'", path.text);
}

/* Describes the model anew if a pass changes it. */
static rabbet_status rewrite(const task_run *run, const json_t *recipe, arena *memory, prepared_source *out,
                             rabbet_error *error) {
    const backend *vendor = run->vendor;
    const task_paths *paths = &run->paths;
    rewritten *result = &out->graph;
    rewrite_settings settings = {
        .optimizes = json_is_true(json_object_get(recipe, "optimize")),
        .speed_passes = json_is_true(json_object_get(recipe, "rewrite")),
        .runs_own_operators =
            strcmp(json_text_at(recipe, "device"), "cpu") == 0 && capabilities_of(&vendor->table).runs_own_operators,
        .allows_int8 = recipe_allows_int8(recipe),
        .last_token = json_is_true(json_object_get(recipe, "last_token")),
        .slots = json_object_get(recipe, "slots"),
        .merge = json_object_get(recipe, "merge"),
        .lora_inputs = json_is_true(json_object_get(recipe, "lora_inputs")),
        .static_convolutions = !capabilities_of(&vendor->table).takes_dynamic_convolutions,
        .sizes = json_object_get(recipe, "sizes"),
        .watch = json_object_get(recipe, "watch"),
        .workarounds = backend_extension(&vendor->table, WORKAROUNDS_EXTENSION),
        .source_dir = paths->source_dir,
        .packed_file = -1,
        .merge_values = run->attachment,
        .sink = run->work->sink,
    };
    bool is_onnx = strcmp(json_text_at(recipe, "format"), onnx_format.name) == 0;
    if (!is_onnx && json_array_size(settings.watch) && !capabilities_of(&vendor->table).watches_tensors)
        return fail(error, RABBET_UNSUPPORTED, "it cannot show the inner tensors of this format");
    if (!is_onnx)
        return settings.last_token
                   ? fail(error, RABBET_INVALID_ARGUMENT, "only an ONNX model can be cut to its last token")
                   : RABBET_OK;
    rabbet_status status = create_packed_file(paths, &settings.packed_file, error);
    if (status == RABBET_OK)
        status = rewrite_onnx(result->written.model, &settings, memory, result, error);
    if (status == RABBET_OK)
        status = file_map(settings.packed_file, PACKED_FILE_NAME, &out->packed, error);
    file_close(&settings.packed_file);
    TRY(status);
    return result->count ? format_describe(&onnx_format, result->written.model, memory, &out->model, error) : RABBET_OK;
}

static rabbet_status choose_entry(const json_t *recipe, entry_list *entries, rabbet_error *error) {
    const char *name = json_string_value(json_object_get(recipe, "entry"));
    if (name)
        TRY(entry_list_find(entries, name, &entries->chosen, error));
    const char *obstacle = chosen_entry(entries)->obstacle;
    return obstacle ? fail(error, RABBET_UNSUPPORTED, "%s", obstacle) : RABBET_OK;
}

rabbet_status task_prepare(task_run *run, json_t *recipe, mapping source, arena *memory, prepared_source *out,
                           rabbet_error *error) {
    const model_format *format = format_named(json_text_at(recipe, "format"));
    rabbet_backend_request *request = &out->request;
    *out = (prepared_source){.graph.written.model = source};
    TRY(format_describe(format, source, memory, &out->model, error));
    TRY(choose_entry(recipe, &out->model.entries, error));
    if (format->is_blob && (json_object_size(json_object_get(recipe, "shapes")) || json_object_get(recipe, "sizes")))
        return fail(error, RABBET_INVALID_ARGUMENT, "a blob is compiled already, so its shapes cannot be fixed");
    progress_begin(run->work, RABBET_STAGE_REWRITE);
    TRY(rewrite(run, recipe, memory, out, error));
    signature_fix_sizes(chosen_entry(&out->model.entries), json_object_get(recipe, "sizes"));
    TRY(signature_fix_shapes(chosen_entry(&out->model.entries), memory, json_object_get(recipe, "shapes"), error));
    TRY(recipe_to_request(recipe, &out->model.entries, memory, request, error));
    /* Compiling gains little from threads, and the artefact must not depend on how many there are. */
    request->threads = 1;
    request->rewritten = out->graph.count > 0;
    request->source = out->graph.written.model.bytes;
    request->source_size = out->graph.written.model.size;
    request->artefact_dir = run->paths.artefact_dir;
    request->source_path = request->source == run->source.bytes ? run->paths.source_path : NULL;
    request->source_dir = run->paths.source_dir;
    request->weights_path = run->paths.weights_path;
    return list_external(&out->model, &out->graph.written, out->packed, memory, request, error);
}

json_t *task_facts(const prepared_source *prepared, const char *flaw) {
    const rewritten *graph = &prepared->graph;
    return json_pack("{s:o, s:o, s:b, s:b, s:o, s:o}", "entries", entry_list_to_json(&prepared->model.entries),
                     "rewrites", json_readable_array(graph->names, graph->count), "has_speed_passes",
                     graph->has_speed_passes, "optimized", prepared->request.optimize, "metadata",
                     metadata_to_json(&prepared->model.metadata), "plain_form",
                     flaw ? json_readable(flaw) : json_null());
}

rabbet_status facts_set_check(json_t *facts, const char *outcome, const char *detail, rabbet_error *error) {
    return json_object_update_new(facts,
                                  json_pack("{s:s, s:o}", "check", outcome, "check_detail", json_readable(detail))) == 0
               ? RABBET_OK
               : fail_memory(error);
}

/* Gives the facts their check where that takes no run. */
static rabbet_status settle_check(const json_t *recipe, const forms_extension *forms, json_t *facts,
                                  rabbet_error *error) {
    if (!json_is_true(json_object_get(recipe, "check")))
        return facts_set_check(facts, CHECK_OFF, "the check was turned off", error);
    if (!forms)
        return facts_set_check(facts, CHECK_UNCHECKED, "the backend has no plainer form of it to compare with", error);
    if (strcmp(json_text_at(recipe, "device"), "cpu") != 0)
        return facts_set_check(facts, CHECK_UNCHECKED, "the device is not the worker's to use", error);
    if (json_is_string(json_object_get(facts, "plain_form")) && !forms->reference_is_unoptimized)
        return facts_set_check(facts, CHECK_AGREES, "it is itself the unoptimised model", error);
    return RABBET_OK;
}

static rabbet_status compile_source(task_run *run, const model_format *format, json_t *recipe, arena *memory,
                                    prepared_source *prepared, json_t **out_facts, rabbet_error *error) {
    if (!run->paths.artefact_dir)
        return fail_memory(error);
    if (json_object_get(recipe, "merge"))
        TRY(take_attachment(&run->paths, &run->attachment, error));
    TRY(task_prepare(run, recipe, run->source, memory, prepared, error));
    const char *flaw = prepared->request.plain_form ? "the usual form failed its check" : NULL;
    TRY(make_artefacts(run->vendor, format, &prepared->request, &prepared->model, run->work, memory, &flaw, error));
    *out_facts = task_facts(prepared, flaw);
    return *out_facts ? settle_check(recipe, task_forms(run->vendor, format), *out_facts, error) : fail_memory(error);
}

static rabbet_status read_source(const task_run *run, const model_format *format, arena *memory, json_t **out_result,
                                 rabbet_error *error) {
    description model;
    TRY(format_describe(format, run->source, memory, &model, error));
    return json_object_get(run->task, "survey")
               ? survey_onnx(run->source, run->paths.source_dir, memory, out_result, error)
               : list_files(&model, out_result, error);
}

rabbet_status task_perform(task_run *run, json_t **out_result, rabbet_error *error) {
    *out_result = NULL;
    progress_begin(run->work, RABBET_STAGE_READ);
    const model_format *format = format_named(json_text_at(run->task, "format"));
    json_t *recipe = json_object_get(run->task, "recipe");
    if (!format)
        return fail(error, RABBET_INVALID_ARGUMENT, "the task names no format");
    run->paths = task_get_paths(run->task, &run->memory);
    run->threads = (uint32_t)json_integer_value(json_object_get(run->task, "threads"));
    arena memory = {0};
    prepared_source prepared = {0};
    rabbet_status status = recipe ? compile_source(run, format, recipe, &memory, &prepared, out_result, error)
                                  : read_source(run, format, &memory, out_result, error);
    file_unmap(&prepared.packed);
    arena_free(&memory);
    return status;
}

void task_end(task_run *run) {
    file_unmap(&run->attachment);
    arena_free(&run->memory);
}
