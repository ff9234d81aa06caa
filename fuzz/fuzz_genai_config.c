/* genai_config.json and its patterns for names. */
#include "harness.h"

#include "formats/onnx/genai_config.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    arena memory = {0};
    rabbet_error error = {0};
    genai_config config;
    /* Only the folder of the model's path matters. */
    if (check_status(genai_config_read(fuzz_file("genai_config.json", bytes, size), &config, &error), &error)) {
        bool is_cache = false;
        const char *output = genai_config_present_for(&config, "past_key_values.12.key", &memory, &is_cache);
        require((output || !is_cache) && config.head_size >= 0 && genai_config_input(&config, "input_ids")[0]);
    }
    genai_config_free(&config);
    arena_free(&memory);
    return 0;
}
