/* The passes over an ONNX graph, and the survey of its layers, which follow whatever names and attributes it has. */
#include "harness.h"

#include "rewrite/rewrite.h"

#include <fcntl.h>

/* The headers of two backends cannot be included together. */
extern const struct workaround_table ort_workarounds, vino_workarounds;

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    mapping file = {bytes, size};
    static int sink = -1;
    if (sink < 0)
        sink = open("/dev/null", O_WRONLY | O_CLOEXEC);
    arena memory = {0};
    rabbet_error error = {0};
    description model;
    if (format_describe(&onnx_format, file, &memory, &model, NULL) == RABBET_OK && !model.file_count) {
        json_auto_t *survey = NULL;
        check_status(survey_onnx(file, NULL, &memory, &survey, &error), &error);
        for (int last_token = 0; last_token < 2; last_token++) {
            rewrite_settings settings = {.runs_own_operators = true,
                                         .speed_passes = true,
                                         .last_token = last_token,
                                         .packed_file = sink,
                                         .workarounds = last_token ? &ort_workarounds : &vino_workarounds};
            rewritten result = {.written.model = file};
            if (check_status(rewrite_onnx(file, &settings, &memory, &result, &error), &error))
                check_model(&onnx_format, result.written.model);
        }
    }
    arena_free(&memory);
    return 0;
}
