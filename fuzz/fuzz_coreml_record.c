/* What the worker records of a compiled Core ML model. */
#include "harness.h"

#include "backends/coreml/coreml.h"
#include "formats/file_tree.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    fuzz_file("model.json", bytes, size);
    arena memory = {0};
    rabbet_error error = {0};
    ml_record record;
    if (check_status(ml_record_read(fuzz_folder(), "model", &memory, &record, &error), &error))
        require(tree_path_is_safe(record.folder) && record.watched_count <= record.function.outputs.count);
    arena_free(&memory);
    return 0;
}
