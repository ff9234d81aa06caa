/* Finding the main file of a model that is a folder. */
#include "formats/model_folder.h"

#include "base/checked.h"
#include "base/error.h"
#include "base/limits.h"
#include "base/text.h"
#include "formats/companion.h"
#include "formats/coreml/coreml.h"
#include "formats/file_tree.h"

#include <string.h>
#include <unistd.h>

#define EMBEDDER_PREFIX "embed_tokens"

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

/* The parts of a language model that are saved beside it. */
static bool is_part(const char *name) {
    return strncmp(name, EMBEDDER_PREFIX, strlen(EMBEDDER_PREFIX)) == 0 ||
           strncmp(name, "vision_encoder", strlen("vision_encoder")) == 0;
}

static bool is_model_file(const char *name) {
    static const char *const extensions[] = {".onnx", ".ort", ".tflite", ".litertlm", ".pte", ".rknn"};
    for (size_t i = 0; i < COUNT_OF(extensions); i++)
        if (name[0] != '.' && text_has_extension(name, extensions[i]))
            return !is_part(name);
    return false;
}

/* `folder` ends with a slash, or is empty. */
static bool is_named_by_genai(const char *folder, const char *part, path_buffer *out_file) {
    json_auto_t *config = NULL;
    if (path_format(out_file, NULL, "%sgenai_config.json", folder) != RABBET_OK ||
        config_file_read(out_file->text, &config, NULL) != RABBET_OK)
        return false;
    const char *name = json_text_at(json_object_get(json_object_get(config, "model"), part), "filename");
    return tree_path_is_safe(name) && path_format(out_file, NULL, "%s%s", folder, name) == RABBET_OK &&
           access(out_file->text, F_OK) == 0;
}

/* Leaves `out_file` alone if the folder holds no model. */
static rabbet_status choose_model(const char *path, path_buffer *out_file, rabbet_error *error) {
    static const char *const places[] = {"", "onnx/"};
    const char *slash = text_ends_with(path, "/") ? "" : "/";
    path_buffer folder;
    path_buffer found;
    TRY(path_format(&folder, error, "%s%s", path, slash));
    if (is_named_by_genai(folder.text, "decoder", &found))
        return path_format(out_file, error, "%s", found.text);
    char list[sizeof error->message] = "";
    size_t models = 0;
    for (size_t place = 0; place < COUNT_OF(places); place++) {
        arena memory = {0};
        const char **names;
        size_t count;
        TRY(path_format(&folder, error, "%s%s%s", path, slash, places[place]));
        bool is_listed = folder_list(folder.text, LIMIT_PORTS, &memory, &names, &count, NULL) == RABBET_OK;
        for (size_t i = 0; is_listed && i < count; i++)
            if (is_model_file(names[i]) && path_format(out_file, NULL, "%s%s", folder.text, names[i]) == RABBET_OK)
                text_append(list, sizeof list, "%s%s%s", models++ ? ", " : "", places[place], names[i]);
        arena_free(&memory);
    }
    return models > 1 ? fail(error, RABBET_INVALID_ARGUMENT, "'%s' holds %zu models, so name one of them: %s", path,
                             models, list)
                      : RABBET_OK;
}

bool model_folder_find_embedder(const char *decoder_path, path_buffer *out_file) {
    const char *name = path_last_part(decoder_path);
    path_buffer folder;
    if (path_format(&folder, NULL, "%.*s", (int)(name - decoder_path), decoder_path) != RABBET_OK)
        return false;
    /* On the hub, decoder_model_merged_q4.onnx goes with embed_tokens_q4.onnx. */
    const char *merged = strstr(name, "merged");
    const char *endings[] = {merged ? merged + strlen("merged") : ".onnx", ".onnx"};
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (path_format(out_file, NULL, "%s" EMBEDDER_PREFIX "%s", folder.text, endings[i]) == RABBET_OK &&
            access(out_file->text, F_OK) == 0)
            return true;
    return is_named_by_genai(folder.text, "embedding", out_file);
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
    TRY(path_format(out_file, error, "%s", path));
    return holds(path, ".", &mark) ? choose_model(path, out_file, error) : RABBET_OK;
}
