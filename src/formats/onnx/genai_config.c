/* genai_config.json. */
#include "formats/onnx/genai_config.h"

#include "base/error.h"
#include "base/text.h"
#include "formats/companion.h"
#include "platform/folder.h"

#include <stdio.h>
#include <string.h>

static json_t *decoder_of(const genai_config *config) {
    return json_object_get(json_object_get(config->root, "model"), "decoder");
}

rabbet_status genai_config_path(const char *model_path, path_buffer *out_path, rabbet_error *error) {
    return path_format(out_path, error, "%.*sgenai_config.json", (int)(path_last_part(model_path) - model_path),
                       model_path);
}

rabbet_status genai_config_read(const char *model_path, genai_config *out_config, rabbet_error *error) {
    *out_config = (genai_config){0};
    const char *model_name = path_last_part(model_path);
    path_buffer path;
    TRY(genai_config_path(model_path, &path, error));
    rabbet_status status = config_file_read(path.text, &out_config->root, error);
    if (status != RABBET_OK)
        return status == RABBET_NOT_FOUND ? RABBET_OK : status;

    /* A model that was renamed is still the one described, unless the file of the stated name is there too. */
    const char *described = json_text_at(decoder_of(out_config), "filename");
    path_buffer other;
    if (described[0] && strcmp(described, model_name) != 0 &&
        path_format(&path, NULL, "%.*s%s", (int)(model_name - model_path), model_path, described) == RABBET_OK &&
        path_resolve(&other, path.text, NULL) == RABBET_OK)
        genai_config_free(out_config);
    json_int_t length =
        json_integer_value(json_object_get(json_object_get(out_config->root, "model"), "context_length"));
    json_int_t head_size = json_integer_value(json_object_get(decoder_of(out_config), "head_size"));
    out_config->context_length = length > 0 ? (uint64_t)length : 0;
    out_config->head_size = head_size > 0 ? head_size : 0;
    return RABBET_OK;
}

void genai_config_free(genai_config *config) {
    json_decref(config->root);
    *config = (genai_config){0};
}

const char *genai_config_input(const genai_config *config, const char *standard_name) {
    const char *name = json_text_at(json_object_get(decoder_of(config), "inputs"), standard_name);
    return name[0] ? name : standard_name;
}

/* Patterns hold one %d for the layer. They are text from a file, so they never reach printf as a format. */
static const char *carry_layer(const char *name, const char *from, const char *to, arena *memory) {
    const char *from_mark = strstr(from, "%d");
    const char *to_mark = strstr(to, "%d");
    if (!from_mark || !to_mark || strncmp(name, from, (size_t)(from_mark - from)) != 0)
        return NULL;
    const char *layer = name + (from_mark - from);
    size_t digits = strspn(layer, "0123456789");
    if (!digits || strcmp(layer + digits, from_mark + 2) != 0)
        return NULL;
    return arena_format(memory, "%.*s%.*s%s", (int)(to_mark - to), to, (int)digits, layer, to_mark + 2);
}

const char *genai_config_present_for(const genai_config *config, const char *input, arena *memory, bool *out_is_cache) {
    static const char *const cache_keys[] = {"past_key_names", "past_value_names", "past_names", NULL};
    static const char past[] = "past_";
    json_t *inputs = json_object_get(decoder_of(config), "inputs");
    const char *key;
    json_t *pattern;
    json_object_foreach (inputs, key, pattern) {
        if (strncmp(key, past, strlen(past)) != 0 || !json_is_string(pattern))
            continue;
        char present_key[128];
        snprintf(present_key, sizeof present_key, "present_%s", key + strlen(past));
        const char *output =
            carry_layer(input, json_string_value(pattern),
                        json_text_at(json_object_get(decoder_of(config), "outputs"), present_key), memory);
        *out_is_cache = output && text_in_list(key, cache_keys);
        if (output)
            return output;
    }
    return NULL;
}
