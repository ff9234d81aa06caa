/* TFLite models, and the edits that are made to those that can be described. */

#include "harness.h"
#include "rewrite/tflite/tflite_edit.h"

static void check_edits(mapping file, const description *model, arena *memory) {
    rabbet_error error = {0};

    mapping edited;
    if (check_status(tflite_copy_late_outputs(file, memory, &edited, &error), &error))
        check_model(&tflite_format, edited);
    if (check_status(tflite_put_first(file, model->entries.count - 1, memory, &edited, &error), &error))
        check_model(&tflite_format, edited);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    mapping file = {bytes, size};
    check_model(&tflite_format, file);
    arena memory = {0};
    description model;
    if (format_describe(&tflite_format, file, &memory, &model, NULL) == RABBET_OK)
        check_edits(file, &model, &memory);
    arena_free(&memory);
    return 0;
}
