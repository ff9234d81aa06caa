/* The table of delegates, and the marks that their writers leave in a blob. */
#include "formats/executorch/delegate.h"

#include "base/checked.h"
#include "formats/impostor.h"

#include <string.h>

/* The mark is a length of `length_size` bytes and that much text. */
static blob_origin read_mark(mapping blob, size_t offset, size_t length_size, const char *prefix) {
    blob_origin origin = {""};
    uint64_t length = 0;
    size_t start = offset + length_size;
    size_t used = strlen(prefix);
    if (start > blob.size)
        return origin;
    memcpy(&length, blob.bytes + offset, length_size);
    if (length > blob.size - start || length >= sizeof origin.text - used ||
        !file_is_plain_text((mapping){blob.bytes + start, length}))
        return origin;
    memcpy(origin.text, prefix, used);
    memcpy(origin.text + used, blob.bytes + start, length);
    return origin;
}

/* The CPU plugin marks its blobs from release 2026.4 on. */
blob_origin openvino_blob_origin(mapping blob) {
    enum {
        MARK_OFFSET = 12
    };
    return file_has_magic(blob, 0, "RR_UPCVO") ? read_mark(blob, MARK_OFFSET, 8, "") : (blob_origin){""};
}

/* An entry of the metadata map in the model's protobuf: the key, then the tag of the value. */
static blob_origin coreml_blob_origin(mapping blob) {
    static const char key[] = "com.github.apple.coremltools.version\x12";
    const uint8_t *found = blob.size ? memmem(blob.bytes, blob.size, key, strlen(key)) : NULL;
    return found ? read_mark(blob, (size_t)(found - blob.bytes) + strlen(key), 1, "coremltools ") : (blob_origin){""};
}

static rabbet_status describe_blob(mapping file, arena *memory, description *out, rabbet_error *error) {
    (void)file;
    signature *entry;
    return description_add_entry(out, memory, NULL, &entry, error);
}

const model_format openvino_blob_format = {
    .name = "openvino-blob", .describe = describe_blob, .is_blob = true, .device_spec = "device"};

static const delegate_kind kinds[] = {
    {"OpenvinoBackend", &openvino_blob_format, openvino_blob_origin},
    {"CoreMLBackend", &coreml_blob_format, coreml_blob_origin},
};

const delegate_kind *delegate_kind_named(const char *id) {
    static const delegate_kind unknown;
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (strcmp(kinds[i].id, id) == 0)
            return &kinds[i];
    return &unknown;
}
