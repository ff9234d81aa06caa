/* The names of a classifier's classes. */
#ifndef RABBET_TOOLS_FILES_LABELS_H
#define RABBET_TOOLS_FILES_LABELS_H

#include "base/json.h"
#include "platform/file.h"

/**
 * Gives an array of strings. The file has one on each line, or is JSON: a list, or an object by number. JSON with a
 * syntax error is refused. Only the extension of `path` matters.
 */
rabbet_status labels_read(const char *path, mapping file, json_t **out_labels, rabbet_error *error);

#endif
