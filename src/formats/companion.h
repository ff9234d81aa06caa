/* The files that come with a model, such as its tokenizer and its configs. */
#ifndef RABBET_FORMATS_COMPANION_H
#define RABBET_FORMATS_COMPANION_H

#include "base/json.h"
#include "platform/folder.h"

#define TOKENIZER_FILE "tokenizer.json"

/**
 * Looks in `path` if that is a folder, and otherwise beside it. It goes on one folder up from a file, or from a folder
 * named onnx, unless it has met a tokenizer: what lies above that belongs to something else.
 */
bool companion_find(const char *path, const char *name, path_buffer *out_path);

/** Gives NULL if there is no such file. */
rabbet_status companion_read(const char *path, const char *name, json_t **out_json, rabbet_error *error);

/** Reads a file of JSON as editors save it. Bad text is RABBET_CORRUPT_METADATA, and the message names the file. */
rabbet_status config_file_read(const char *path, json_t **out_json, rabbet_error *error);

#endif
