/* The worker process, from both sides.
 *
 * The two talk through a channel. The parent sends one order: {version, source, task, backend, readable, limits}. The
 * worker sends {isolation} before it looks at the model, then {stage} as each stage begins, and replies with {result}.
 *
 * Before it checks a compile, it sends the result so far as {compiled}, and then {runs_reference} as it turns from one
 * form to the other. So a check that crashes or takes too long costs no compile, and says whose fault it was.
 */
#ifndef RABBET_COMPILE_WORKER_H
#define RABBET_COMPILE_WORKER_H

#include "compile/task.h"
#include "rabbet/model.h"
#include "tensor/tensor_set.h"

typedef struct worker_settings {
    /** NULL to search. */
    const char *path;
    rabbet_sandbox sandbox;
    uint64_t timeout_ms;
    uint64_t memory_bytes;
    uint64_t output_bytes;
} worker_settings;

typedef struct worker_order {
    json_t *task;
    /** NULL for a listing. */
    const backend *vendor;
    /** The model, open for reading only. */
    int source;
    /** The files that the worker may open by path, made by json_path; or NULL. */
    json_t *readable;
    /** The folder whose size is limited, or NULL. */
    const char *output_dir;
    /** For the check. */
    const rabbet_named_tensor *inputs;
    size_t input_count;
} worker_order;

/** `named` is the caller's path for it, or NULL. */
rabbet_status worker_find(const char *named, path_buffer *out_path, rabbet_error *error);

/** Runs one task in a new worker, which is gone when this returns. The result gains the key "isolation". */
rabbet_status worker_run(const worker_settings *settings, const worker_order *order, progress *work,
                         json_t **out_result, rabbet_error *error);

/** The variables that a worker inherits, as NAME=VALUE and ending with NULL; NULL if memory has run out. */
char **worker_environment(arena *memory);

/** Zero is an empty list. */
typedef struct path_list {
    const char **items;
    size_t count;
} path_list;

/** Adds a copy of `path`. False if that is NULL, or when memory has run out. */
bool path_list_add(path_list *list, arena *memory, const char *path);

/** Adds the files and folders that those variables name. False when memory has run out. */
bool worker_inherited_paths(arena *memory, path_list *paths);

typedef struct check_outcome {
    /** CHECK_AGREES, CHECK_DIFFERS or CHECK_UNCHECKED. */
    const char *outcome;
    char detail[1024];
} check_outcome;

/** Checks the artefacts that `facts` describe. `given` has the caller's inputs, if any. */
typedef check_outcome worker_check(task_run *task, json_t *facts, const tensor_set *given);
/** For that function: tells the parent whether the reference or the compiled model is about to be loaded and run. */
void worker_announce_reference(bool is_reference);

/** The worker's main function. The check needs sessions, which lie above this folder, so it is passed in. */
int worker_serve(worker_check *check);

#endif
