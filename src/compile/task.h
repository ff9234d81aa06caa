/* The work that touches a model's contents. It runs in the worker, or in the application when the sandbox is off.
 *
 * A task is a JSON object. With a "recipe" it compiles, and its result is the facts of a cache entry:
 * {entries, rewrites, has_speed_passes, optimized, metadata, plain_form, check, check_detail}. The plain form is null,
 * or why the backend's usual form was given up. The check is null if the worker is still to make it. Without one it
 * lists, and its result is {files: [[name, needed bytes]], targets}.
 */
#ifndef RABBET_COMPILE_TASK_H
#define RABBET_COMPILE_TASK_H

#include "backends/extensions.h"
#include "backends/registry.h"
#include "base/json.h"
#include "formats/format.h"
#include "platform/file.h"
#include "rewrite/rewrite.h"

/** What a compile needs beside the recipe. Each may be NULL but the first; see rabbet_backend_request. */
typedef struct task_paths {
    const char *artefact_dir;
    const char *source_path;
    const char *source_dir;
    const char *weights_path;
    /** What the caller calls the model, beside which a session looks for its config. */
    const char *model_path;
} task_paths;

/** A file in the artefact folder with the values of a merge, which the task removes. */
#define TASK_ATTACHMENT "rabbet-attachment"

/* These return NULL when memory has run out. */
json_t *task_for_listing(const char *format);
/** Its result is that of survey_onnx. */
json_t *task_for_surveying(const char *source_dir);
json_t *task_for_compiling(json_t *recipe, const task_paths *paths, uint32_t threads);

task_paths task_get_paths(const json_t *task, arena *memory);

/* The values of "check". Only the first three reach a cache entry. */
#define CHECK_AGREES "agrees"
#define CHECK_UNCHECKED "unchecked"
#define CHECK_OFF "off"
#define CHECK_DIFFERS "differs"

/** One task in the process that performs it. The caller fills in the first four members. */
typedef struct task_run {
    json_t *task;
    mapping source;
    /** It is started, or NULL for a listing. */
    backend *vendor;
    progress *work;

    task_paths paths;
    /** What the check may use. */
    uint32_t threads;
    mapping attachment;
    arena memory;
} task_run;

rabbet_status task_perform(task_run *run, json_t **out_result, rabbet_error *error);
void task_end(task_run *run);

/** A source after the passes, as its backend is given it. */
typedef struct prepared_source {
    description model;
    rewritten graph;
    /** The caller unmaps this. */
    mapping packed;
    rabbet_backend_request request;
} prepared_source;

/** For a task that compiles, with its own recipe and source or variations of them. The result lives in `memory`. */
rabbet_status task_prepare(task_run *run, json_t *recipe, mapping source, arena *memory, prepared_source *out,
                           rabbet_error *error);
/** Without the check's keys. `flaw` is NULL, or why the plain form was taken. NULL when memory has run out. */
json_t *task_facts(const prepared_source *prepared, const char *flaw);

/** NULL if the backend has only one form for that format. */
const forms_extension *task_forms(const backend *vendor, const model_format *format);

rabbet_status facts_set_check(json_t *facts, const char *outcome, const char *detail, rabbet_error *error);

#endif
