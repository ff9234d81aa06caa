/* The blobs of ExecuTorch's Core ML delegate, and references to them. */
#include "harness.h"

#include "formats/coreml/coreml.h"
#include "formats/file_tree.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    mapping file = {bytes, size};
    arena memory = {0};
    rabbet_error error = {0};
    coreml_blob blob;
    const char *function;
    check_model(&coreml_blob_format, file);
    check_status(coreml_follow_reference(&file, &(named_bytes){"key", file}, 1, &memory, &function, &error), &error);
    bool read = check_status(coreml_read_blob(file, &memory, &blob, &error), &error);
    for (size_t i = 0; read && i < blob.file_count; i++) {
        mapping content = blob.files[i].bytes;
        require(tree_path_is_safe(blob.files[i].name) && content.bytes >= bytes &&
                content.bytes + content.size <= bytes + size);
    }
    arena_free(&memory);
    return 0;
}
