/* The blob of ExecuTorch's CoreMLBackend: the files of a folder, then a JSON index of them, written backwards. */
#include "formats/coreml/coreml.h"

#include "base/checked.h"
#include "base/error.h"
#include "base/json.h"
#include "base/limits.h"
#include "base/text.h"
#include "formats/file_tree.h"
#include "formats/impostor.h"

#include <stdlib.h>
#include <string.h>

#define PACKAGE "model.mlpackage/"
#define COMPILED "model.mlmodelc/"

enum {
    KIND_FILE,
    KIND_FOLDER,
    LARGEST_INDEX = 4 << 20
};

typedef struct archive {
    arena *memory;
    /** All before the index. */
    mapping content;
    const json_t *nodes;
    bool *seen;
    /** Regions may overlap, so they are charged against the blob's size. */
    size_t bytes_left;
    /** Sorted once all are there. */
    named_bytes *files;
    size_t file_count;
} archive;

static rabbet_status read_index(mapping file, json_t **out_index, mapping *out_content, rabbet_error *error) {
    size_t size = size_min(file.size, LARGEST_INDEX);
    char *text = malloc(size + 1);
    if (!text)
        return fail_memory(error);
    for (size_t i = 0; i < size; i++)
        text[i] = (char)file.bytes[file.size - 1 - i];
    size_t index_size = 0;
    rabbet_status status = json_read_start(text, size, JSON_REJECT_DUPLICATES, &index_size, out_index, NULL);
    free(text);
    if (status == RABBET_OUT_OF_MEMORY)
        return fail_memory(error);
    size_t count = json_array_size(json_object_get(*out_index, "nodes"));
    if (!count || count > LIMIT_ARTEFACTS)
        return fail(error, RABBET_CORRUPT_DATA,
                    "the Core ML blob does not end with an index of at most %d files; it is damaged or cut short",
                    LIMIT_ARTEFACTS);
    *out_content = (mapping){file.bytes, file.size - index_size};
    return RABBET_OK;
}

/* What is not a count reads as one that is too large. */
static uint64_t count_of(const json_t *json) {
    return json_is_integer(json) ? (uint64_t)json_integer_value(json) : UINT64_MAX;
}

static rabbet_status add_file(archive *self, const json_t *node, const char *path, rabbet_error *error) {
    const json_t *region = json_object_get(node, "dataRegion");
    uint64_t offset = count_of(json_object_get(region, "offset"));
    uint64_t size = count_of(json_object_get(region, "size"));
    if (offset > self->content.size || size > self->content.size - offset || size > self->bytes_left)
        return fail(error, RABBET_CORRUPT_DATA, "the blob's file '%s' lies outside it, or over another", path);
    self->bytes_left -= size;
    self->files[self->file_count++] = (named_bytes){path, {self->content.bytes + offset, size}};
    return RABBET_OK;
}

/* The limit on a path's length bounds the depth. */
static rabbet_status add_folder(archive *self, size_t index, const char *prefix, rabbet_error *error) {
    json_t *children = json_object_get(json_array_get(self->nodes, index), "children");
    const char *name;
    json_t *number;
    json_object_foreach (children, name, number) {
        uint64_t child = count_of(number);
        const char *path = arena_format(self->memory, "%s%s%s", prefix, prefix[0] ? "/" : "", name);
        if (!path)
            return fail_memory(error);
        if (strchr(name, '/') || !tree_path_is_safe(path))
            return fail(error, RABBET_CORRUPT_DATA, "the blob has a file named '%.200s', which is not a safe name",
                        name);
        const json_t *node = child < index && !self->seen[child] ? json_array_get(self->nodes, child) : NULL;
        uint64_t kind = count_of(json_object_get(node, "kind"));
        if (kind > KIND_FOLDER)
            return fail(error, RABBET_CORRUPT_DATA, "the blob's index has no file or folder of its own for '%s'", path);
        self->seen[child] = true;
        TRY(kind == KIND_FILE ? add_file(self, node, path, error) : add_folder(self, child, path, error));
    }
    return RABBET_OK;
}

static rabbet_status read_archive(mapping file, archive *self, rabbet_error *error) {
    json_auto_t *index = NULL;
    TRY(read_index(file, &index, &self->content, error));
    self->nodes = json_object_get(index, "nodes");
    self->bytes_left = self->content.size;
    size_t count = json_array_size(self->nodes);
    self->seen = arena_array(self->memory, count, sizeof *self->seen);
    self->files = arena_array(self->memory, count, sizeof *self->files);
    if (!self->seen || !self->files)
        return fail_memory(error);
    TRY(add_folder(self, count - 1, "", error));
    qsort(self->files, self->file_count, sizeof *self->files, text_compare);
    return RABBET_OK;
}

static const named_bytes *find_file(const archive *self, const char *path) {
    return bsearch(&path, self->files, self->file_count, sizeof *self->files, text_compare);
}

/* `folder` is empty, or ends with a slash. */
static rabbet_status require_file(const archive *self, const char *folder, const char *name, mapping *out_bytes,
                                  rabbet_error *error) {
    path_buffer path;
    TRY(path_format(&path, error, "%s%s", folder, name));
    const named_bytes *found = find_file(self, path.text);
    if (!found)
        return fail(error, RABBET_CORRUPT_MODEL, "the blob has no '%s'", path.text);
    *out_bytes = found->bytes;
    return RABBET_OK;
}

static rabbet_status take_weights(const archive *self, const char *folder, const external_file *wanted,
                                  coreml_blob *blob, rabbet_error *error) {
    mapping bytes;
    TRY(require_file(self, folder, wanted->name, &bytes, error));
    if (bytes.size < wanted->needed_bytes)
        return fail(error, RABBET_CORRUPT_MODEL, "the blob's weights '%s' are cut short", wanted->name);
    for (size_t i = 0; i < blob->file_count; i++)
        if (strcmp(blob->files[i].name, wanted->name) == 0)
            return RABBET_OK;
    blob->files[blob->file_count++] = (named_bytes){wanted->name, bytes};
    return RABBET_OK;
}

static rabbet_status read_package(const archive *self, coreml_blob *blob, rabbet_error *error) {
    mapping manifest;
    const char *path;
    TRY(require_file(self, PACKAGE, COREML_MANIFEST, &manifest, error));
    TRY(coreml_read_manifest(manifest, self->memory, &path, error));
    TRY(require_file(self, PACKAGE, path, &blob->spec, error));
    TRY(coreml_read_spec(blob->spec, self->memory, &blob->model, error));
    path_buffer folder;
    TRY(path_format(&folder, error, PACKAGE "%.*s", (int)(path_last_part(path) - path), path));
    for (size_t i = 0; i < blob->model.notes.file_count; i++)
        TRY(take_weights(self, folder.text, &blob->model.notes.files[i], blob, error));
    return RABBET_OK;
}

static rabbet_status read_compiled(const archive *self, coreml_blob *blob, rabbet_error *error) {
    for (size_t i = 0; i < self->file_count; i++)
        if (strncmp(self->files[i].name, COMPILED, strlen(COMPILED)) == 0)
            blob->files[blob->file_count++] =
                (named_bytes){self->files[i].name + strlen(COMPILED), self->files[i].bytes};
    mapping facts;
    TRY(require_file(self, COMPILED, find_file(self, COMPILED COREML_METADATA) ? COREML_METADATA : COREML_DATA, &facts,
                     error));
    return coreml_read_compiled(facts, self->memory, &blob->model, error);
}

/* Keeps the features that are named, in that order. */
static rabbet_status put_in_order(coreml_features *features, const json_t *metadata, const char *key,
                                  rabbet_error *error) {
    const json_t *names = json_object_get(metadata, key);
    if (!json_is_array(names))
        return fail(error, RABBET_CORRUPT_METADATA, "the blob's metadata has no %s", key);
    coreml_features rest = *features;
    for (size_t i = 0; i < json_array_size(names); i++, rest.items++, rest.count--) {
        const char *name = json_string_value(json_array_get(names, i));
        const coreml_feature *found = coreml_find_feature(&rest, name);
        if (!found)
            return fail(error, RABBET_CORRUPT_METADATA, "the blob's %s has '%.200s' twice, or the model lacks it", key,
                        name ? name : "");
        coreml_feature moved = *found;
        rest.items[found - rest.items] = rest.items[0];
        rest.items[0] = moved;
    }
    features->count = json_array_size(names);
    return RABBET_OK;
}

static rabbet_status apply_metadata(const archive *self, coreml_model *model, rabbet_error *error) {
    const named_bytes *file = find_file(self, COREML_METADATA);
    json_auto_t *metadata = NULL;
    if (file && json_read(file->bytes.bytes, file->bytes.size, 0, &metadata, NULL) == RABBET_OUT_OF_MEMORY)
        return fail_memory(error);
    if (!metadata)
        return fail(error, RABBET_CORRUPT_METADATA, "the blob's " COREML_METADATA " is missing or damaged");
    for (size_t i = 0; i < model->function_count; i++) {
        coreml_function *function = &model->functions[i];
        const json_t *methods = json_object_get(metadata, "methods");
        const json_t *own = methods && function->name ? json_object_get(methods, function->name) : metadata;
        size_t input_count = function->inputs.count;
        TRY(put_in_order(&function->inputs, own, "inputNames", error));
        TRY(put_in_order(&function->outputs, own, "outputNames", error));
        if (function->inputs.count != input_count)
            return fail(error, RABBET_CORRUPT_METADATA, "the blob's metadata names %zu of the model's %zu inputs",
                        function->inputs.count, input_count);
    }
    return RABBET_OK;
}

rabbet_status coreml_read_blob(mapping file, arena *memory, coreml_blob *out_blob, rabbet_error *error) {
    archive self = {.memory = memory};
    TRY(read_archive(file, &self, error));
    *out_blob = (coreml_blob){.files = arena_array(memory, self.file_count, sizeof *out_blob->files)};
    if (!out_blob->files)
        return fail_memory(error);
    TRY(find_file(&self, COMPILED COREML_DATA) ? read_compiled(&self, out_blob, error)
                                               : read_package(&self, out_blob, error));
    return apply_metadata(&self, &out_blob->model, error);
}

rabbet_status coreml_follow_reference(mapping *blob, const named_bytes *named_data, size_t count, arena *memory,
                                      const char **out_function, rabbet_error *error) {
    static const char magic[] = "CMJR";
    *out_function = NULL;
    if (!file_has_magic(*blob, 0, magic))
        return RABBET_OK;
    json_auto_t *reference = NULL;
    if (json_read(blob->bytes + strlen(magic), blob->size - strlen(magic), 0, &reference, NULL) == RABBET_OUT_OF_MEMORY)
        return fail_memory(error);
    const char *key = json_text_at(reference, "key");
    const char *function = json_text_at(reference, "functionName");
    if (!key[0] || !json_is_integer(json_object_get(reference, "version")))
        return fail(error, RABBET_CORRUPT_DATA, "the blob's reference to named data is damaged");
    if (count_of(json_object_get(reference, "version")) != 1)
        return fail(error, RABBET_UNSUPPORTED, "the blob's reference to named data is not of version 1");
    *out_function = function[0] ? arena_string(memory, function) : NULL;
    if (function[0] && !*out_function)
        return fail_memory(error);
    for (size_t i = 0; i < count; i++) {
        if (strcmp(named_data[i].name, key) == 0) {
            *blob = named_data[i].bytes;
            return RABBET_OK;
        }
    }
    return fail(error, RABBET_CORRUPT_DATA, "the blob refers to the named data '%.200s', which the program lacks", key);
}
