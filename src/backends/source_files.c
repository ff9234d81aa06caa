/* Reaching a source's external files. */
#include "backends/source_files.h"

#include "base/error.h"
#include "platform/folder.h"

bool source_files_are_in_folder(const rabbet_backend_request *request) {
    for (size_t i = 0; i < request->source_file_count; i++) {
        const rabbet_backend_file *file = &request->source_files[i];
        path_buffer folder;
        path_buffer path;
        path_buffer target;
        if (file->bytes || path_resolve(&folder, request->source_dir, NULL) != RABBET_OK ||
            path_format(&path, NULL, "%s/%s", request->source_dir, file->name) != RABBET_OK ||
            path_resolve(&target, path.text, NULL) != RABBET_OK || !path_is_inside(target.text, folder.text))
            return false;
    }
    return true;
}

rabbet_status source_file_map(const rabbet_backend_request *request, size_t index, mapping *out_held,
                              mapping *out_bytes, rabbet_error *error) {
    const rabbet_backend_file *file = &request->source_files[index];
    *out_held = (mapping){0};
    path_buffer path;
    if (!file->bytes) {
        TRY(path_format(&path, error, "%s/%s", request->source_dir, file->name));
        TRY(file_map_path(path.text, out_held, error));
    }
    *out_bytes = file->bytes ? (mapping){file->bytes, file->byte_size} : *out_held;
    return RABBET_OK;
}
