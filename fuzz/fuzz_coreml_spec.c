/* Core ML specifications: describing them, and adding an output. */
#include "harness.h"

#include "formats/coreml/coreml.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    mapping file = {bytes, size};
    check_model(&mlmodel_format, file);
    arena memory = {0};
    coreml_model before;
    coreml_model after;
    if (coreml_read_spec(file, &memory, &before, NULL) == RABBET_OK &&
        coreml_expose_tensor(&file, before.functions[0].name, "inner", &memory, NULL) == RABBET_OK &&
        coreml_read_spec(file, &memory, &after, NULL) == RABBET_OK)
        require(after.function_count == before.function_count && after.notes.node_count == before.notes.node_count);
    arena_free(&memory);
    return 0;
}
