/* genai_config.json, which onnxruntime-genai's builder writes beside a model. */
#ifndef RABBET_FORMATS_ONNX_GENAI_CONFIG_H
#define RABBET_FORMATS_ONNX_GENAI_CONFIG_H

#include "base/json.h"
#include "platform/folder.h"
#include "rabbet/error.h"

#include <stdbool.h>
#include <stdint.h>

/** Zero stands for no file. */
typedef struct genai_config {
    json_t *root;
    /** 0 where the file does not say. */
    uint64_t context_length;
    int64_t head_size;
} genai_config;

/** A file that is absent, or that describes another model in the same folder, counts as none. */
rabbet_status genai_config_read(const char *model_path, genai_config *out_config, rabbet_error *error);
void genai_config_free(genai_config *config);

/** The model's name for a standard input such as "attention_mask"; that name itself if the file gives no other. */
const char *genai_config_input(const genai_config *config, const char *standard_name);

/** The output that the file feeds back to `input`, or NULL. `out_is_cache` says whether it holds keys or values. */
const char *genai_config_present_for(const genai_config *config, const char *input, arena *memory, bool *out_is_cache);

/** Where the config would be. */
rabbet_status genai_config_path(const char *model_path, path_buffer *out_path, rabbet_error *error);

#endif
