/* The files of a PEFT folder, and the mistakes that people make with them. */
#include "adapter/files.h"

#include "adapter/peft_config.h"
#include "base/checked.h"
#include "base/error.h"
#include "formats/format.h"
#include "formats/impostor.h"

#include <string.h>
#include <sys/stat.h>

#define WEIGHTS_FILE "adapter_model.safetensors"
#define PICKLE_ADVICE \
    "a Python pickle, which rabbet does not read; load it in PEFT and call save_pretrained(safe_serialization=True)"

enum {
    LOOK_BYTES = 4096
};

/* What a folder without the weights may hold instead. The first match wins. */
static const struct {
    const char *file;
    rabbet_status status;
    const char *explanation;
} other_contents[] = {
    {"adapter_model.bin", RABBET_UNSUPPORTED, "its adapter_model.bin is " PICKLE_ADVICE},
    {PEFT_CONFIG_FILE, RABBET_NOT_FOUND, "only the config is there"},
    {"config.json", RABBET_UNSUPPORTED, "it holds a whole model, not an adapter"},
    {"genai_config.json", RABBET_UNSUPPORTED, "it holds a whole model, not an adapter"},
};

/* A broken link counts, so that opening it reports the fault. */
static bool is_present(const char *path) {
    struct stat facts;
    return lstat(path, &facts) == 0;
}

rabbet_status adapter_find_weights(const char *path, path_buffer *out_weights, rabbet_error *error) {
    struct stat facts;
    if (stat(path, &facts) != 0 || !S_ISDIR(facts.st_mode))
        return path_format(out_weights, error, "%s", path);
    TRY(path_format(out_weights, error, "%s/" WEIGHTS_FILE, path));
    for (size_t i = 0; i < COUNT_OF(other_contents) && !is_present(out_weights->text); i++) {
        path_buffer other;
        TRY(path_format(&other, error, "%s/%s", path, other_contents[i].file));
        if (is_present(other.text))
            return fail(error, other_contents[i].status, "the folder '%s' has no " WEIGHTS_FILE "; %s", path,
                        other_contents[i].explanation);
    }
    return RABBET_OK;
}

rabbet_status adapter_find_config(const char *weights, path_buffer *out_config, rabbet_error *error) {

    TRY(path_format(out_config, error, "%.*s" PEFT_CONFIG_FILE, (int)(path_last_part(weights) - weights), weights));
    if (!is_present(out_config->text))
        out_config->text[0] = '\0';
    return RABBET_OK;
}

static bool has_near_start(mapping file, const char *text) {
    return file.size && memmem(file.bytes, size_min(file.size, LOOK_BYTES), text, strlen(text));
}

/* Bare, with a protocol from 2 to 5, or in the zip archive that torch.save writes. */
static bool is_pickle(mapping file) {
    return (file.size >= 2 && file.bytes[0] == 0x80 && file.bytes[1] >= 2 && file.bytes[1] <= 5) ||
           (file_has_magic(file, 0, "PK\x03\x04") && has_near_start(file, "data.pkl"));
}

rabbet_status adapter_refuse_file(mapping file, rabbet_error *error) {
    if (is_pickle(file))
        return fail(error, RABBET_UNSUPPORTED, "the file is " PICKLE_ADVICE);
    const char *impostor = impostor_explain(file);
    if (impostor)
        return fail(error, RABBET_CORRUPT_DATA, "%s", impostor);
    if (has_near_start(file, "\"peft_type\""))
        return fail(error, RABBET_UNSUPPORTED, "the file is PEFT's config; give its folder, or " WEIGHTS_FILE);
    const model_format *format;
    if (format_recognise(file, &format, NULL) == RABBET_OK)
        return fail(error, RABBET_UNSUPPORTED, "the file is a whole model (%s), not an adapter", format->name);
    return fail(error, RABBET_UNSUPPORTED,
                "the file is cut short, or is not a safetensors, TFLite or .onnx_adapter adapter");
}
