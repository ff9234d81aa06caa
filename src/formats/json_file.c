/* Writing and reading whole JSON files. */
#include "formats/json_file.h"

#include "base/error.h"
#include "platform/file.h"

#include <stdlib.h>
#include <string.h>

rabbet_status json_file_create(const char *path, const json_t *json, rabbet_error *error) {
    char *text = json_write(json, JSON_COMPACT);
    rabbet_status status = text ? file_create(path, text, strlen(text), error) : fail_memory(error);
    free(text);
    return status;
}

rabbet_status json_file_read(const char *path, json_t **out_json, rabbet_error *error) {
    mapping file;
    TRY(file_map_path(path, &file, error));
    rabbet_status status = json_read(file.bytes, file.size, 0, out_json, error);
    file_unmap(&file);
    return status == RABBET_CORRUPT_DATA ? fail_within(error, RABBET_CORRUPT_METADATA, "'%s' is damaged", path)
                                         : status;
}
