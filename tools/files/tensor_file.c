/* Tensor files of any kind, and fitting what they hold to a model. */
#include "files/tensor_file.h"

#include "base/error.h"
#include "base/text.h"
#include "files/literal.h"
#include "files/npy.h"
#include "formats/impostor.h"
#include "onnx/tensor.h"
#include "tensor/dtype.h"
#include "tensor/signature.h"
#include "tensor/staging.h"

#include <string.h>

/* The file's size can settle one dynamic dimension, and no more. */
static rabbet_status read_raw(mapping file, const rabbet_port *target, rabbet_tensor **out_tensor,
                              rabbet_error *error) {
    int64_t shape[RABBET_MAX_RANK];
    size_t rank = port_sample_shape(target, 1, shape);
    size_t dynamic_count = target->rank == RABBET_UNKNOWN_RANK ? SIZE_MAX : 0;
    size_t size = 0;
    shape_byte_size(target->dtype, rank, shape, &size);
    for (size_t axis = 0; target->rank == rank && axis < rank; axis++) {
        if (target->shape[axis] == RABBET_DYNAMIC && dynamic_count++ == 0 && size)
            shape[axis] = (int64_t)(file.size / size);
    }
    if (dynamic_count > 1)
        return fail(error, RABBET_TENSOR_MISMATCH,
                    "raw bytes cannot tell the shape of %s; give --shape, or a .npy file", port_format(target).text);
    size_t unit = size;
    if (!shape_byte_size(target->dtype, rank, shape, &size) || size != file.size)
        return fail(error, RABBET_TENSOR_MISMATCH,
                    "the file is neither .npy nor an ONNX tensor; as raw %s it would need %s%zu bytes, and it has %zu",
                    port_format(target).text, dynamic_count ? "a multiple of " : "", unit, file.size);
    return tensor_clone(
        &(rabbet_tensor){.dtype = target->dtype, .data = (void *)file.bytes, .rank = rank, .shape = shape}, out_tensor,
        error);
}

static rabbet_status read_text(mapping file, const rabbet_port *target, arena *memory, rabbet_tensor **out_tensor,
                               rabbet_error *error) {
    file = file_skip_byte_order_mark(file);
    char *text = arena_array(memory, file.size + 1, 1);
    if (!text)
        return fail_memory(error);
    memcpy(text, file.bytes, file.size);
    if (strlen(text) != file.size)
        return fail(error, RABBET_CORRUPT_DATA, "the file is not UTF-8 text; it may be UTF-16");
    return literal_read(text, target, out_tensor, error);
}

/* A comment may be in any language, but numbers are ASCII. */
static bool looks_like_text(mapping file) {
    bool in_comment = false;
    file = file_skip_byte_order_mark(file);
    for (const uint8_t *byte = file.bytes; byte < file.bytes + file.size; byte++) {
        in_comment = *byte == '#' || (in_comment && *byte != '\n');
        if (!file_is_plain_text((mapping){byte, 1}) && !(in_comment && *byte >= 0x80))
            return false;
    }
    return true;
}

/* Text of a lucky length would pass for raw bytes, so only the name can say that printable bytes are raw. */
static bool holds_text(const char *path, mapping file) {
    if (text_has_extension(path, ".bin") || text_has_extension(path, ".raw"))
        return false;
    return text_has_extension(path, ".txt") || text_has_extension(path, ".json") || text_has_extension(path, ".csv") ||
           text_has_extension(path, ".tsv") || looks_like_text(file);
}

rabbet_status tensor_file_parse(const char *path, mapping file, const rabbet_port *target, arena *memory,
                                rabbet_tensor **out_tensor, const char **out_name, rabbet_error *error) {
    *out_tensor = NULL;
    *out_name = NULL;
    if (npy_matches(file))
        return npy_read(file, out_tensor, error);
    if (impostor_explain(file))
        return fail(error, RABBET_CORRUPT_DATA, "%s", impostor_explain(file));
    if (text_has_extension(path, ".npy"))
        return fail(error, RABBET_CORRUPT_DATA, "the file does not start as a .npy file does; it may be cut short");
    rabbet_status status = onnx_tensor_read(file, memory, out_tensor, out_name, error);
    if (status == RABBET_OK || text_has_extension(path, ".pb"))
        return status;
    *out_name = NULL;
    if (!target->dtype)
        return fail(error, RABBET_UNSUPPORTED,
                    "the model states no type for it, so it needs a .npy or ONNX tensor file");
    if (holds_text(path, file))
        return read_text(file, target, memory, out_tensor, error);
    return read_raw(file, target, out_tensor, error);
}

rabbet_status tensor_file_read(const char *path, const rabbet_port *target, arena *memory, rabbet_tensor **out_tensor,
                               const char **out_name, rabbet_error *error) {
    *out_tensor = NULL;
    *out_name = NULL;
    mapping file;
    TRY(file_map_path(path, &file, error));
    rabbet_status status = tensor_file_parse(path, file, target, memory, out_tensor, out_name, error);
    file_unmap(&file);
    return status == RABBET_OK ? status : fail_within(error, status, "%s", path);
}

void tensor_fit_rank(rabbet_tensor *tensor, const rabbet_port *target) {
    if (port_takes_as_scalar(target, tensor))
        tensor_reshape(tensor, 0, NULL);
    if (target->rank != tensor->rank + 1)
        return;
    int64_t shape[RABBET_MAX_RANK] = {1};
    memcpy(shape + 1, tensor->shape, tensor->rank * sizeof *shape);
    if (port_accepts_shape(target, target->rank, shape))
        tensor_reshape(tensor, target->rank, shape);
}

rabbet_status tensor_fit(rabbet_tensor **tensor, const rabbet_port *target, rabbet_error *error) {
    tensor_fit_rank(*tensor, target);
    if (staging_takes_pixels(target, *tensor, NULL))
        return RABBET_OK;
    if (!port_accepts_shape(target, (*tensor)->rank, (*tensor)->shape))
        return fail(error, RABBET_TENSOR_MISMATCH, "it is %s, but the model expects %s", tensor_format(*tensor).text,
                    port_format(target).text);
    /* Floats for a quantised input are real values, which the session quantises. */
    rabbet_dtype dtype = target->channel_count && !dtype_is_exact((*tensor)->dtype) ? RABBET_FLOAT32 : target->dtype;
    if ((*tensor)->dtype == dtype)
        return RABBET_OK;
    rabbet_tensor *converted;
    TRY(tensor_convert(*tensor, dtype, &converted, error));
    rabbet_tensor_release(*tensor);
    *tensor = converted;
    return RABBET_OK;
}
