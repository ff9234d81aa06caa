/* Reaching a source's external files, and copying a whole source among the artefacts. */
#include "backends/source_files.h"

#include "base/error.h"
#include "base/text.h"
#include "onnx/file.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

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

/* The model's own names for its files may hold folders, or be those of other artefacts, so the copies get numbers. */
#define DATA_COPY_NAME "source-%zu.data"

rabbet_status source_copy_path(const rabbet_backend_request *request, path_buffer *out_path, rabbet_error *error) {
    return path_format(out_path, error, "%s/source.%s", request->artefact_dir,
                       strcmp(request->format, "openvino-ir") == 0 ? "xml" : request->format);
}

typedef struct relocation {
    const rabbet_backend_request *request;
    arena memory;
} relocation;

static rabbet_status point_at_copy(const onnx_tensor *tensor, void *user, rabbet_error *error) {
    relocation *job = user;
    const rabbet_backend_request *request = job->request;
    onnx_range range;
    if (!onnx_tensor_is_external(tensor))
        return RABBET_OK;
    TRY(onnx_tensor_range(tensor, &range, error));
    const rabbet_backend_file *file =
        bsearch(&range.file, request->source_files, request->source_file_count, sizeof *file, text_compare);
    if (!file)
        return fail(error, RABBET_CORRUPT_MODEL, "the external file '%.200s' was not listed", range.file);
    const char *name = arena_format(&job->memory, DATA_COPY_NAME, (size_t)(file - request->source_files));
    onnx_tensor_relocate(tensor, name);
    return name ? RABBET_OK : fail_memory(error);
}

static rabbet_status write_relocated(relocation *job, const char *path, rabbet_error *error) {
    onnx_model *model;
    onnx_written written;
    TRY(onnx_read((mapping){job->request->source, job->request->source_size}, &job->memory, &model, error));
    TRY(onnx_each_tensor(model, point_at_copy, job, error));
    TRY(onnx_write(model, (onnx_write_options){.limit = SIZE_MAX}, &job->memory, &written, error));
    return file_create(path, written.model.bytes, written.model.size, error);
}

static rabbet_status copy_external(const rabbet_backend_request *request, size_t index, rabbet_error *error) {
    path_buffer path;
    mapping held;
    mapping file;
    TRY(path_format(&path, error, "%s/" DATA_COPY_NAME, request->artefact_dir, index));
    TRY(source_file_map(request, index, &held, &file, error));
    rabbet_status status = file_create(path.text, file.bytes, file.size, error);
    file_unmap(&held);
    return status;
}

static rabbet_status copy_weights(const rabbet_backend_request *request, rabbet_error *error) {
    path_buffer path;
    mapping file;
    TRY(path_format(&path, error, "%s/source.bin", request->artefact_dir));
    TRY(file_map_path(request->weights_path, &file, error));
    rabbet_status status = file_create(path.text, file.bytes, file.size, error);
    file_unmap(&file);
    return status;
}

rabbet_status source_copy(const rabbet_backend_request *request, path_buffer *out_path, rabbet_error *error) {
    TRY(source_copy_path(request, out_path, error));
    if (request->weights_path)
        TRY(copy_weights(request, error));
    if (!request->source_file_count)
        return file_create(out_path->text, request->source, request->source_size, error);
    for (size_t i = 0; i < request->source_file_count; i++)
        TRY(copy_external(request, i, error));
    relocation job = {.request = request};
    rabbet_status status = write_relocated(&job, out_path->text, error);
    arena_free(&job.memory);
    return status;
}

static void remove_if_copy(void *user, const char *path) {
    (void)user;
    if (strncmp(path_last_part(path), "source", strlen("source")) == 0)
        unlink(path);
}

void source_copy_remove(const char *artefact_dir) {
    (void)folder_visit(artefact_dir, remove_if_copy, NULL, NULL);
}
