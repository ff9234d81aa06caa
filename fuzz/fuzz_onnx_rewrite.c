/* The passes over an ONNX graph, and the survey of its layers, which follow whatever names and attributes it has. */
#include "harness.h"

#include "rewrite/rewrite.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    mapping file = {bytes, size};
    arena memory = {0};
    rabbet_error error = {0};
    description model;
    if (format_describe(&onnx_format, file, &memory, &model, NULL) == RABBET_OK && !model.file_count) {
        json_auto_t *survey = NULL;
        check_status(survey_onnx(file, NULL, &memory, &survey, &error), &error);
        for (int last_token = 0; last_token < 2; last_token++) {
            rewrite_settings settings = {.runs_own_operators = true, .speed_passes = true, .last_token = last_token};
            rewritten result = {.packed.model = file};
            if (check_status(rewrite_onnx(file, &settings, &memory, &result, &error), &error))
                check_model(&onnx_format, result.packed.model);
        }
    }
    arena_free(&memory);
    return 0;
}
