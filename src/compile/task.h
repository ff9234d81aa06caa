/* The work that touches a model's contents. It runs in the worker, or in the application when the sandbox is off.
 *
 * A task is a JSON object. With a "recipe" it compiles, and its result is the facts of a cache entry:
 * {entries, rewrites, metadata, plain_form}, where the last is null or why the backend's usual form was given up.
 * Without one it lists, and its result is {files: [[name, needed bytes]], targets}.
 */
#ifndef RABBET_COMPILE_TASK_H
#define RABBET_COMPILE_TASK_H

#include "backends/registry.h"
#include "base/json.h"
#include "platform/file.h"

/** What a compile needs beside the recipe. Each may be NULL but the first; see rabbet_backend_request. */
typedef struct task_paths {
    const char *artefact_dir;
    const char *source_path;
    const char *source_dir;
    const char *weights_path;
} task_paths;

/** A file in the artefact folder with the values of a merge, which the task removes. */
#define TASK_ATTACHMENT "rabbet-attachment"

/* These return NULL when memory has run out. */
json_t *task_for_listing(const char *format);
/** Its result is that of survey_onnx. */
json_t *task_for_surveying(const char *source_dir);
json_t *task_for_compiling(json_t *recipe, const task_paths *paths);

task_paths task_get_paths(const json_t *task, arena *memory);

/** `vendor` is started, or NULL for a listing. */
rabbet_status task_perform(json_t *task, mapping source, backend *vendor, progress *work, json_t **out_result,
                           rabbet_error *error);

#endif
