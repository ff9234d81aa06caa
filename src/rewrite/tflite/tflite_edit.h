/* Edits of a TFLite file, each a way round a vendor's gap. The file has been described. */
#ifndef RABBET_REWRITE_TFLITE_TFLITE_EDIT_H
#define RABBET_REWRITE_TFLITE_TFLITE_EDIT_H

#include "base/arena.h"
#include "platform/file.h"

/**
 * LiteRT cannot hand over an output whose operator sizes it while running, such as a RESHAPE to a computed shape, and
 * leaves the caller's buffer unwritten. So each gets a copy after it. The result is `file` if there is none; otherwise
 * it lives in `memory`.
 */
rabbet_status tflite_copy_late_outputs(mapping file, arena *memory, mapping *out_file, rabbet_error *error);

/**
 * OpenVINO runs the first subgraph, whatever the signatures say. This copy has no signatures, and that subgraph is the
 * entry's, with its inputs and outputs in the entry's order. A subgraph with two tensors of one name is refused.
 */
rabbet_status tflite_put_first(mapping file, size_t entry, arena *memory, mapping *out_file, rabbet_error *error);

#endif
