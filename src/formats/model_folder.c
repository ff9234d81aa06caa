/* Finding the main file of a model that is a folder. */
#include "formats/model_folder.h"

#include "base/error.h"
#include "formats/coreml/coreml.h"

#include <unistd.h>

static bool holds(const char *folder, const char *name, path_buffer *out_path) {
    return path_format(out_path, NULL, "%s/%s", folder, name) == RABBET_OK && access(out_path->text, F_OK) == 0;
}

static rabbet_status find_root_model(const char *package, const char *manifest_path, path_buffer *out_file,
                                     rabbet_error *error) {
    mapping manifest;
    arena memory = {0};
    const char *path;
    TRY(file_map_path(manifest_path, &manifest, error));
    rabbet_status status = coreml_read_manifest(manifest, &memory, &path, error);
    if (status == RABBET_OK && !holds(package, path, out_file))
        status = fail(error, RABBET_CORRUPT_MODEL, "the package lacks its model, '%s'", path);
    file_unmap(&manifest);
    arena_free(&memory);
    return status == RABBET_OK ? status : fail_within(error, status, "%s", package);
}

rabbet_status model_folder_recognise(const char *path, const model_format **out_format, path_buffer *out_file,
                                     rabbet_error *error) {
    path_buffer mark;
    if (holds(path, COREML_DATA, &mark)) {
        *out_format = &mlmodelc_format;
        if (!holds(path, COREML_METADATA, out_file))
            *out_file = mark;
        return RABBET_OK;
    }
    /* Where case does not count, many other folders have a manifest.json. */
    if (holds(path, "Data", &mark) && holds(path, COREML_MANIFEST, &mark)) {
        *out_format = &mlpackage_format;
        return find_root_model(path, mark.text, out_file, error);
    }
    *out_format = NULL;
    return path_format(out_file, error, "%s", path);
}
