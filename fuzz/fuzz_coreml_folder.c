/* A package's manifest, and a compiled model's metadata.json and coremldata.bin. */
#include "harness.h"

#include "formats/coreml/coreml.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    mapping file = {bytes, size};
    arena memory = {0};
    rabbet_error error = {0};
    const char *path;
    description model;
    if (check_status(coreml_read_manifest(file, &memory, &path, &error), &error))
        require(!strstr(path, "/../"));
    if (check_status(format_describe(&mlmodelc_format, file, &memory, &model, &error), &error))
        check_signature(chosen_entry(&model.entries));
    arena_free(&memory);
    return 0;
}
