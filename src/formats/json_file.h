/* rabbet's own small JSON files, such as those among a compile's artefacts. */
#ifndef RABBET_FORMATS_JSON_FILE_H
#define RABBET_FORMATS_JSON_FILE_H

#include "base/json.h"

/** The file must not exist yet. NULL for `json` stands for memory having run out. */
rabbet_status json_file_create(const char *path, const json_t *json, rabbet_error *error);

/** Bad text is RABBET_CORRUPT_METADATA. */
rabbet_status json_file_read(const char *path, json_t **out_json, rabbet_error *error);

#endif
