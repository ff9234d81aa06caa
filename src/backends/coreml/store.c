/* Getting a compiled model among the artefacts. Core ML compiles only from a folder, and into one of its own choice. */
#include "backends/coreml/coreml.h"

#include "base/digest.h"
#include "base/error.h"
#include "formats/file_tree.h"

#include <string.h>
#include <unistd.h>

#define MODEL_FOLDER "Data/com.apple.CoreML"
#define ITEM(identifier, name)                                                                                \
    "\"" identifier "\": {\"author\": \"com.apple.CoreML\", \"description\": \"" name "\", \"name\": \"" name \
    "\", \"path\": \"com.apple.CoreML/" name "\"}"
#define MODEL_ID "00000000-0000-4000-8000-000000000001"
#define WEIGHTS_ID "00000000-0000-4000-8000-000000000002"

static const char manifest[] =
    "{\"fileFormatVersion\": \"1.0.0\", \"rootModelIdentifier\": \"" MODEL_ID
    "\", \"itemInfoEntries\": {" ITEM(MODEL_ID, "model.mlmodel") ", " ITEM(WEIGHTS_ID, "weights") "}}";

rabbet_status ml_map_file(coreml_blob *source, arena *memory, const char *folder, const char *name,
                          rabbet_error *error) {
    path_buffer path;
    mapping bytes;
    if (!tree_path_is_safe(name))
        return fail(error, RABBET_CORRUPT_MODEL, "the model has a file named '%.200s', which is not a safe name", name);
    named_bytes *files = arena_grow(memory, source->files, source->file_count, sizeof *files);
    if (!files)
        return fail_memory(error);
    source->files = files;
    TRY(path_format(&path, error, "%s/%s", folder, name));
    TRY(file_map_path(path.text, &bytes, error));
    files[source->file_count++] = (named_bytes){name, bytes};
    return RABBET_OK;
}

rabbet_status ml_map_tree(coreml_blob *source, arena *memory, const char *folder, rabbet_error *error) {
    file_tree tree;
    TRY(tree_list(folder, memory, &tree, error));
    for (size_t i = 0; i < tree.count; i++)
        TRY(ml_map_file(source, memory, folder, tree.paths[i], error));
    return RABBET_OK;
}

void ml_unmap_files(coreml_blob *source) {
    for (size_t i = 0; i < source->file_count; i++)
        file_unmap(&source->files[i].bytes);
}

static rabbet_status flat_path(const char *artefact_dir, const char *folder, const char *name, path_buffer *out_path,
                               rabbet_error *error) {
    TRY(path_format(out_path, error, "%s/%s/%s", artefact_dir, folder, name));
    for (char *slash = out_path->text + strlen(artefact_dir) + 1; (slash = strchr(slash, '/'));)
        *slash = TREE_FLAT_SEPARATOR;
    return RABBET_OK;
}

bool ml_is_stored(const char *artefact_dir, const char *folder) {
    path_buffer path;
    return flat_path(artefact_dir, folder, COREML_DATA, &path, NULL) == RABBET_OK && access(path.text, F_OK) == 0;
}

rabbet_status ml_store_files(const char *artefact_dir, const char *folder, const coreml_blob *source,
                             rabbet_error *error) {
    for (size_t i = 0; i < source->file_count; i++) {
        const named_bytes *file = &source->files[i];
        path_buffer path;
        TRY(flat_path(artefact_dir, folder, file->name, &path, error));
        if (file_create(path.text, file->bytes.bytes, file->bytes.size, error) != RABBET_OK)
            return fail_within(error, RABBET_CACHE_WRITE_FAILED, "cannot save the compiled model");
    }
    return RABBET_OK;
}

static rabbet_status write_into(const char *folder, const char *name, mapping bytes, rabbet_error *error) {
    path_buffer path;
    TRY(tree_prepare_path(folder, name, &path, error));
    return file_create(path.text, bytes.bytes, bytes.size, error);
}

/* Core ML is given a copy, so that it sees nothing that was not vetted and digested, and no links. */
static rabbet_status write_package(const char *package, const coreml_blob *source, rabbet_error *error) {
    path_buffer folder;
    TRY(path_format(&folder, error, "%s/" MODEL_FOLDER "/weights", package));
    TRY(folder_make(folder.text, FOLDER_PRIVATE, error));
    path_to_parent(&folder);
    TRY(write_into(package, COREML_MANIFEST, (mapping){(const uint8_t *)manifest, strlen(manifest)}, error));
    TRY(write_into(folder.text, "model.mlmodel", source->spec, error));
    for (size_t i = 0; i < source->file_count; i++)
        TRY(write_into(folder.text, source->files[i].name, source->files[i].bytes, error));
    return RABBET_OK;
}

static rabbet_status compile_package(const objc_api *api, const char *package, const char *artefact_dir,
                                     const char *folder, rabbet_error *error) {
    objc_id url = ml_url(api, package);
    objc_id problem = NULL;
    objc_id result = url ? SEND(api, api->MLModel, compile, url, &problem) : NULL;
    const char *compiled = ml_text(api, SEND(api, result, path));
    if (!compiled[0])
        return ml_fail(api, problem, RABBET_COMPILE_FAILED, "compile the model", error);
    arena memory = {0};
    coreml_blob made = {0};
    rabbet_status status = ml_map_tree(&made, &memory, compiled, error);
    if (status == RABBET_OK)
        status = ml_store_files(artefact_dir, folder, &made, error);
    ml_unmap_files(&made);
    arena_free(&memory);
    folder_remove(compiled);
    return status;
}

rabbet_status ml_store_compiled(const objc_api *api, const char *artefact_dir, const char *folder,
                                const coreml_blob *source, rabbet_error *error) {
    /* Among the artefacts, the parent removes it even if the compiler crashes. The result takes its name, in a place
     * that all of the user's processes share, so no two compiles at one time may use the same. */
    path_buffer package;
    TRY(path_format(&package, error, "%s/%s.mlpackage", artefact_dir,
                    checksum_of(artefact_dir, strlen(artefact_dir)).hex));
    void *pool = api->objc_autoreleasePoolPush();
    rabbet_status status =
        write_package(package.text, source, error) == RABBET_OK
            ? compile_package(api, package.text, artefact_dir, folder, error)
            : fail_within(error, RABBET_CACHE_WRITE_FAILED, "cannot save the package for the compiler");
    api->objc_autoreleasePoolPop(pool);
    folder_remove(package.text);
    return status;
}
