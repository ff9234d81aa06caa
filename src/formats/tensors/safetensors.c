/* Safetensors: a length, a JSON header of that length, and the data of the tensors that it lists. */
#include "formats/tensors/safetensors.h"

#include "base/checked.h"
#include "base/error.h"
#include "base/json.h"
#include "base/limits.h"

#include <string.h>

enum {
    LENGTH_BYTES = 8
};

static const struct {
    const char *name;
    rabbet_dtype dtype;
} dtypes[] = {
    {"F32", RABBET_FLOAT32},
    {"F16", RABBET_FLOAT16},
    {"BF16", RABBET_BFLOAT16},
    {"F64", RABBET_FLOAT64},
    {"C64", RABBET_COMPLEX64},
    {"BOOL", RABBET_BOOL},
    {"I8", RABBET_INT8},
    {"I16", RABBET_INT16},
    {"I32", RABBET_INT32},
    {"I64", RABBET_INT64},
    {"U8", RABBET_UINT8},
    {"U16", RABBET_UINT16},
    {"U32", RABBET_UINT32},
    {"U64", RABBET_UINT64},
    {"F8_E4M3", RABBET_FLOAT8_E4M3FN},
    {"F8_E5M2", RABBET_FLOAT8_E5M2},
    {"F8_E8M0", RABBET_FLOAT8_E8M0},
    {"F4", RABBET_FLOAT4_E2M1},
    {"F6_E2M3", RABBET_FLOAT6_E2M3},
    {"F6_E3M2", RABBET_FLOAT6_E3M2},
};

static uint64_t header_size(mapping file) {
    uint64_t size;
    memcpy(&size, file.bytes, sizeof size);
    return size;
}

/* There is no magic number, but text and other formats seldom have four zeros before a brace. */
bool safetensors_matches(mapping file) {
    return file.size > LENGTH_BYTES && file.bytes[LENGTH_BYTES] == '{' && header_size(file) <= UINT32_MAX;
}

static rabbet_status read_dtype(const char *name, tensor_record *record, rabbet_error *error) {
    for (size_t i = 0; i < COUNT_OF(dtypes); i++) {
        record->dtype = dtypes[i].dtype;
        if (strcmp(name, dtypes[i].name) == 0)
            return RABBET_OK;
    }
    return fail(error, RABBET_UNSUPPORTED, "tensor '%.200s' has the unknown type '%.40s'", record->name, name);
}

static rabbet_status read_shape(const json_t *shape, tensor_record *record, rabbet_error *error) {
    TRY(tensor_record_set_rank(record, json_array_size(shape), error));
    bool valid = json_is_array(shape);
    for (size_t axis = 0; axis < record->rank; axis++) {
        const json_t *size = json_array_get(shape, axis);
        valid &= json_is_integer(size);
        record->shape[axis] = json_integer_value(size);
    }
    if (!valid)
        return fail(error, RABBET_CORRUPT_DATA, "the shape of tensor '%.200s' is not a list of integers", record->name);
    return RABBET_OK;
}

static rabbet_status read_record(json_t *entry, mapping data, tensor_record *record, rabbet_error *error) {
    const char *dtype;
    json_t *shape;
    json_int_t begin;
    json_int_t end;
    json_error_t problem;
    if (json_unpack_ex(entry, &problem, 0, "{s:s, s:o, s:[II!]}", "dtype", &dtype, "shape", &shape, "data_offsets",
                       &begin, &end) != 0)
        return json_error_code(&problem) == json_error_out_of_memory
                   ? fail_memory(error)
                   : fail(error, RABBET_CORRUPT_DATA, "the entry of tensor '%.200s' is not valid: %s", record->name,
                          problem.text);
    if (begin < 0 || end < begin)
        return fail(error, RABBET_CORRUPT_DATA, "tensor '%.200s' has the impossible range %lld to %lld", record->name,
                    begin, end);
    if ((uint64_t)end > data.size)
        return fail(error, RABBET_CORRUPT_DATA, "the file is cut short: tensor '%.200s' ends at byte %lld of %zu",
                    record->name, end, data.size);
    record->data = (mapping){data.bytes + begin, (size_t)(end - begin)};
    TRY(read_dtype(dtype, record, error));
    return read_shape(shape, record, error);
}

static rabbet_status read_entries(json_t *header, mapping data, arena *memory, stored_tensors *tensors,
                                  rabbet_error *error) {
    size_t used = 0;
    const char *name;
    json_t *entry;
    json_object_foreach (header, name, entry) {
        if (strcmp(name, "__metadata__") == 0)
            continue;
        tensor_record record = {.name = name};
        TRY(read_record(entry, data, &record, error));
        TRY(stored_tensors_add(tensors, memory, &record, error));
        used += record.data.size;
    }
    TRY(stored_tensors_finish(tensors, DATA_EXCLUSIVE, error));
    /* The format allows no gaps, so spare bytes mean that the offsets cannot be trusted. */
    if (used != data.size)
        return fail(error, RABBET_CORRUPT_DATA, "%zu bytes of the file belong to no tensor", data.size - used);
    return RABBET_OK;
}

rabbet_status safetensors_read(mapping file, arena *memory, stored_tensors *out_tensors, rabbet_error *error) {
    *out_tensors = (stored_tensors){0};
    size_t size = header_size(file);
    if (size > LIMIT_RECORD_BYTES)
        return fail(error, RABBET_LIMIT_EXCEEDED, "the safetensors header has %zu bytes; the limit is %d", size,
                    LIMIT_RECORD_BYTES);
    if (size > file.size - LENGTH_BYTES)
        return fail(error, RABBET_CORRUPT_DATA,
                    "the file is cut short: it has %zu bytes, and its safetensors header needs %zu", file.size,
                    LENGTH_BYTES + size);
    json_auto_t *header = NULL;
    rabbet_status status = json_read(file.bytes + LENGTH_BYTES, size, JSON_REJECT_DUPLICATES, &header, error);
    if (status != RABBET_OK)
        return fail_within(error, status, "the safetensors header is not valid");
    mapping data = {file.bytes + LENGTH_BYTES + size, file.size - LENGTH_BYTES - size};
    return read_entries(header, data, memory, out_tensors, error);
}
