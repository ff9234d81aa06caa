/* ExecuTorch programs, run as a sequence of calls to a backend that has the blob extension. */
#ifndef RABBET_EXECUTORCH_PROGRAM_H
#define RABBET_EXECUTORCH_PROGRAM_H

#include "backends/registry.h"
#include "formats/format.h"

/**
 * Writes the artefacts of a program, or of a bare blob. It completes `model`, which lives in `memory`, with what only
 * an import shows: a blob's ports, and the obstacles of methods. Only an obstacle of the chosen one is a failure.
 */
rabbet_status program_compile(backend *vendor, const rabbet_backend_request *request, description *model, arena *memory,
                              rabbet_error *error);
rabbet_status blob_compile(backend *vendor, const rabbet_backend_request *request, description *model, arena *memory,
                           rabbet_error *error);

/** What loads and runs the artefacts of one format on one backend. */
typedef struct model_runner {
    const rabbet_backend *table;
    rabbet_backend_runtime *runtime;
} model_runner;

/** For a program, a table that has no name and cannot compile, over `vendor`. For other formats, `vendor`'s own. */
model_runner runner_for(backend *vendor, const model_format *format);

#endif
