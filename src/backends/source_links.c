/* Finding links among a source's external files. */
#include "backends/source_links.h"

#include "platform/folder.h"

bool source_links_leave_folder(const rabbet_backend_request *request) {
    for (size_t i = 0; i < request->source_file_count; i++) {
        path_buffer folder;
        path_buffer path;
        path_buffer target;
        if (path_resolve(&folder, request->source_dir, NULL) != RABBET_OK ||
            path_format(&path, NULL, "%s/%s", request->source_dir, request->source_files[i]) != RABBET_OK ||
            path_resolve(&target, path.text, NULL) != RABBET_OK || !path_is_inside(target.text, folder.text))
            return true;
    }
    return false;
}
