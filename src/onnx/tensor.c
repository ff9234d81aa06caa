/* Reading and replacing the elements of a stored tensor. */
#include "onnx/tensor.h"

#include "base/checked.h"
#include "base/error.h"
#include "base/text.h"
#include "onnx/file.h"
#include "onnx/messages.h"
#include "platform/folder.h"
#include "tensor/dtype.h"
#include "tensor/element.h"
#include "tensor/tensor.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* An array of entries, of which the low `used_bits` each follow one another in the tensor. */
typedef struct typed_field {
    const void *entries;
    size_t count;
    size_t entry_size;
    size_t used_bits;
} typed_field;

static typed_field field_for(const Onnx__Tensor *message, rabbet_dtype dtype) {
    size_t bits = rabbet_dtype_bits(dtype);
    if (message->has_raw_data)
        return (typed_field){message->raw_data.data, message->raw_data.len, 1, 8};
    if (dtype == RABBET_FLOAT32 || dtype == RABBET_COMPLEX64)
        return (typed_field){message->float_data, message->n_float_data, 4, 32};
    if (dtype == RABBET_FLOAT64 || dtype == RABBET_COMPLEX128)
        return (typed_field){message->double_data, message->n_double_data, 8, 64};
    if (dtype == RABBET_INT64)
        return (typed_field){message->int64_data, message->n_int64_data, 8, 64};
    if (dtype == RABBET_UINT32 || dtype == RABBET_UINT64)
        return (typed_field){message->uint64_data, message->n_uint64_data, 8, bits};
    /* Two- and four-bit types come a packed byte to an entry; six-bit ones an element to an entry. */
    return (typed_field){message->int32_data, message->n_int32_data, 4, bits == 6 ? 6 : size_max(bits, 8)};
}

static void copy_entries(const typed_field *field, uint8_t *data) {
    const uint8_t *entries = field->entries;
    if (field->count && field->used_bits == 8 * field->entry_size) {
        memcpy(data, entries, field->count * field->entry_size);
        return;
    }
    for (size_t i = 0; i < field->count; i++) {
        if (field->used_bits == 6)
            element_store_bits(RABBET_FLOAT6_E2M3, data, i, entries[i * field->entry_size]);
        else
            memcpy(data + i * field->used_bits / 8, entries + i * field->entry_size, field->used_bits / 8);
    }
}

onnx_tensor onnx_tensor_view(Onnx__Tensor *message) {
    return (onnx_tensor){dtype_from_onnx(message->data_type), message->n_dims, message->dims, message};
}

Onnx__Tensor onnx_tensor_message(const rabbet_tensor *values) {
    Onnx__Tensor message = ONNX__TENSOR__INIT;
    message.dims = (int64_t *)values->shape;
    message.n_dims = values->rank;
    message.has_data_type = message.has_raw_data = true;
    message.data_type = (int32_t)values->dtype;
    message.raw_data = (ProtobufCBinaryData){values->byte_size, values->data};
    return message;
}

/* Finds the field that holds the elements, and checks that it holds as many as the shape needs. */
static rabbet_status find_elements(const Onnx__Tensor *message, typed_field *out_field, size_t *out_size,
                                   rabbet_error *error) {
    rabbet_dtype dtype = dtype_from_onnx(message->data_type);
    if (!message->data_type)
        return fail(error, RABBET_CORRUPT_DATA,
                    "the file has no element type: it is cut short, or is not an ONNX tensor");
    if (!dtype)
        return fail(error, RABBET_UNSUPPORTED, "ONNX element type %d is neither a number nor bool", message->data_type);
    if (message->data_location == ONNX_EXTERNAL_LOCATION)
        return fail(error, RABBET_UNSUPPORTED, "the tensor keeps its data in another file");
    size_t size;
    if (message->n_dims > RABBET_MAX_RANK || !shape_byte_size(dtype, message->n_dims, message->dims, &size))
        return fail(error, RABBET_CORRUPT_DATA, "the tensor's shape is not valid");
    typed_field field = field_for(message, dtype);
    size_t present = (field.count * field.used_bits + 7) / 8;
    if (present != size)
        return fail(error, RABBET_CORRUPT_DATA, "%s needs %zu bytes, but the tensor holds %zu%s",
                    type_format(dtype, message->n_dims, message->dims, NULL).text, size, present,
                    present < size ? "; the file may be cut short" : "");
    *out_field = field;
    *out_size = size;
    return RABBET_OK;
}

static rabbet_status load(const Onnx__Tensor *message, rabbet_tensor **out_tensor, rabbet_error *error) {
    typed_field field;
    size_t size;
    TRY(find_elements(message, &field, &size, error));
    TRY(tensor_create(dtype_from_onnx(message->data_type), message->n_dims, message->dims, out_tensor, error));
    copy_entries(&field, (*out_tensor)->data);
    return RABBET_OK;
}

bool onnx_tensor_peek(const onnx_tensor *tensor, void *buffer, size_t capacity) {
    typed_field field;
    size_t size;
    if (!tensor->message || find_elements(tensor->message, &field, &size, NULL) != RABBET_OK || size > capacity)
        return false;
    memset(buffer, 0, size);
    copy_entries(&field, buffer);
    return true;
}

rabbet_status onnx_tensor_read(mapping file, arena *memory, rabbet_tensor **out_tensor, const char **out_name,
                               rabbet_error *error) {
    *out_tensor = NULL;
    ProtobufCMessage *message;
    TRY(onnx_unpack(&onnx__tensor__descriptor, file, memory, &message, error));
    *out_name = ((const Onnx__Tensor *)message)->name;
    return load((const Onnx__Tensor *)message, out_tensor, error);
}

rabbet_status onnx_tensor_write(const char *name, const rabbet_tensor *values, arena *memory, mapping *out_file,
                                rabbet_error *error) {
    Onnx__Tensor message = onnx_tensor_message(values);
    message.name = (char *)name;
    uint8_t *bytes = arena_array(memory, onnx__tensor__get_packed_size(&message), 1);
    if (!bytes)
        return fail_memory(error);
    *out_file = (mapping){bytes, onnx__tensor__pack(&message, bytes)};
    return RABBET_OK;
}

bool onnx_tensor_is_external(const onnx_tensor *tensor) {
    const Onnx__Tensor *message = tensor->message;
    return message && message->data_location == ONNX_EXTERNAL_LOCATION;
}

static bool parse_offset(const char *text, uint64_t *out_value) {
    char *end;
    errno = 0;
    long long value = strtoll(text, &end, 10);
    *out_value = (uint64_t)value;
    return errno == 0 && end != text && !*end && value >= 0;
}

rabbet_status onnx_tensor_range(const onnx_tensor *view, onnx_range *out_range, rabbet_error *error) {
    const Onnx__Tensor *tensor = view->message;
    const char *location = NULL;
    uint64_t offset = 0;
    uint64_t length = 0;
    bool valid = true;
    size_t size;
    if (shape_byte_size(dtype_from_onnx(tensor->data_type), tensor->n_dims, tensor->dims, &size))
        length = size;
    for (size_t i = 0; i < tensor->n_external_data; i++) {
        const Onnx__Entry *entry = tensor->external_data[i];
        if (!entry->key || !entry->value)
            continue;
        if (strcmp(entry->key, "location") == 0) {
            /* With two, a vendor might read another file than the one that the key covers. */
            valid &= !location;
            location = entry->value;
        } else if (strcmp(entry->key, "offset") == 0) {
            valid &= parse_offset(entry->value, &offset);
        } else if (strcmp(entry->key, "length") == 0) {
            valid &= parse_offset(entry->value, &length);
        }
    }
    if (!valid || !location || !location[0])
        return fail(error, RABBET_CORRUPT_MODEL, "the external data of tensor '%.200s' has no valid location and range",
                    tensor->name ? tensor->name : "");
    *out_range = (onnx_range){location, offset, length};
    return RABBET_OK;
}

rabbet_status onnx_tensor_load(const onnx_tensor *tensor, const char *folder, rabbet_tensor **out_tensor,
                               rabbet_error *error) {
    *out_tensor = NULL;
    if (!tensor->message)
        return fail(error, RABBET_UNSUPPORTED, "the tensor is sparse");
    if (!onnx_tensor_is_external(tensor) || !folder)
        return load(tensor->message, out_tensor, error);
    onnx_range range;
    path_buffer path;
    mapping file;
    TRY(onnx_tensor_range(tensor, &range, error));
    TRY(path_format(&path, error, "%s/%s", folder, range.file));
    TRY(file_map_path(path.text, &file, error));
    Onnx__Tensor inlined = *(const Onnx__Tensor *)tensor->message;
    size_t offset = size_min(range.offset, file.size);
    inlined.data_location = 0;
    inlined.has_raw_data = true;
    inlined.raw_data =
        (ProtobufCBinaryData){size_min(range.length, file.size - offset), (uint8_t *)file.bytes + offset};
    rabbet_status status = load(&inlined, out_tensor, error);
    file_unmap(&file);
    return status;
}

rabbet_status onnx_tensor_replace(const onnx_tensor *tensor, const rabbet_tensor *values, arena *memory,
                                  rabbet_error *error) {
    Onnx__Tensor *message = tensor->message;
    char *name = message->name;
    rabbet_tensor copy = *values;
    copy.shape = tensor->shape;
    copy.data = arena_copy(memory, values->data, values->byte_size);
    if (!copy.data)
        return fail_memory(error);
    *message = onnx_tensor_message(&copy);
    message->name = name;
    return RABBET_OK;
}

rabbet_status onnx_tensor_inline(const onnx_tensor *tensor, const char *folder, arena *memory, rabbet_error *error) {
    if (!onnx_tensor_is_external(tensor))
        return RABBET_OK;
    rabbet_tensor *values;
    TRY(onnx_tensor_load(tensor, folder, &values, error));
    rabbet_status status = onnx_tensor_replace(tensor, values, memory, error);
    rabbet_tensor_release(values);
    return status;
}

bool onnx_tensor_point_at(Onnx__Tensor *message, onnx_range range, arena *memory) {
    const char *pairs[] = {"location", range.file,
                           "offset",   arena_format(memory, "%" PRIu64, range.offset),
                           "length",   arena_format(memory, "%" PRIu64, range.length)};
    message->external_data = onnx_entries_make(memory, pairs, message->n_external_data = 3);
    message->has_raw_data = false;
    message->has_data_location = true;
    message->data_location = ONNX_EXTERNAL_LOCATION;
    return pairs[3] && pairs[5] && message->external_data;
}

void onnx_tensor_relocate(const onnx_tensor *tensor, const char *file) {
    const Onnx__Tensor *message = tensor->message;
    for (size_t i = 0; i < message->n_external_data; i++)
        if (text_equal(message->external_data[i]->key, "location"))
            message->external_data[i]->value = (char *)file;
}

typedef struct tensor_walk {
    onnx_tensor_visitor *visit;
    void *user;
} tensor_walk;

static rabbet_status visit_message(ProtobufCMessage *message, void *user, rabbet_error *error) {
    const tensor_walk *walk = user;
    onnx_tensor tensor = onnx_tensor_view((Onnx__Tensor *)message);
    return walk->visit(&tensor, walk->user, error);
}

rabbet_status onnx_each_tensor(const onnx_model *model, onnx_tensor_visitor *visit, void *user, rabbet_error *error) {
    return onnx_visit(model->message, &onnx__tensor__descriptor, visit_message, &(tensor_walk){visit, user}, error);
}
