/* A model's source: its bytes, the files that it names, and one digest of them all. */
#ifndef RABBET_COMPILE_SOURCE_H
#define RABBET_COMPILE_SOURCE_H

#include "cache/notes.h"
#include "compile/turns.h"
#include "compile/worker.h"
#include "formats/format.h"
#include "platform/scratch.h"
#include "webnn/graph.h"

/** The external data of a built graph. */
#define GRAPH_DATA_NAME "graph.data"

/** What an open may use, whichever backend it tries. */
typedef struct compile_environment {
    /** NULL when the cache is off. */
    const char *cache_dir;
    uint64_t cache_max_bytes;
    bool require_cache;
    uint32_t threads;
    worker_settings worker;
    compile_turns *turns;
    /** Forget a remembered refusal instead of repeating it. */
    bool retry;
    progress *work;
    /** The caller's own inputs, for the check of a compile. */
    const rabbet_named_tensor *check_inputs;
    size_t check_input_count;
} compile_environment;

typedef struct source_file {
    /** Beside the model, as a vendor will open it. */
    const char *path;
    file_identity identity;
} source_file;

typedef struct model_source {
    arena memory;
    /** For messages. */
    const char *name;
    /** Absolute, or NULL. It holds the model only if `opened_by_path`. */
    const char *path;
    bool opened_by_path;
    /** The caller's bytes, if the source is that. */
    mapping bytes;
    /** A built graph, which source_identify lowers into `bytes`. Any external data is written only for a compile. */
    const rabbet_graph *graph;
    onnx_written lowered;
    scratch_folder data_dir;
    /** -1 for bytes, until a worker needs them in a file. */
    int file;

    /** Set by the caller to name it; otherwise by source_identify. */
    const model_format *format;

    /** If the caller gave a folder, its format; `path` is then its main file. */
    const model_format *folder_format;

    /* From source_identify. */
    /** See compile/target.h. */
    json_t *targets;
    file_identity identity;
    source_file *files;
    size_t file_count;
    uint64_t total_bytes;
    /** For a format that is a whole folder; otherwise NULL. */
    const char *folder;
    digest content;

    /** Borrowed values for the task that compiles it, whose digest is in the recipe; or nothing. */
    mapping attachment;
    /** An open may try several recipes, and warns once that it cannot store them. */
    bool warned_uncached;
} model_source;

/** Quick: it only takes hold of the source. Close it even after a failure. */
rabbet_status source_open(model_source *source, const rabbet_source *given, rabbet_error *error);
void source_close(model_source *source);

/** Recognises the format, has a worker list the external files unless a note has them, vets those, and digests all. */
rabbet_status source_identify(model_source *source, const compile_environment *environment, rabbet_error *error);

/** For source_identify, once the model's own bytes are digested. */
rabbet_status source_list_files(model_source *source, const compile_environment *environment, json_t **out_listing,
                                rabbet_error *error);

/** Has a worker list what adapters can change in an identified ONNX model, unless a note has that. */
rabbet_status source_survey(model_source *source, const compile_environment *environment, json_t **out_survey,
                            rabbet_error *error);

/** Compiles into `artefact_dir`, and makes sure that what was compiled is still what was digested. */
rabbet_status source_compile(model_source *source, const compile_environment *environment, backend *vendor,
                             json_t *recipe, const char *artefact_dir, json_t **out_facts, rabbet_error *error);

/** Vets one name that a model gives, and opens the file. The command's `inspect` shares this. */
rabbet_status source_open_external(const char *model_path, const model_format *format, const external_file *wanted,
                                   path_buffer *out_path, int *out_file, rabbet_error *error);

#endif
