/* NumPy's .npy files: a magic number, a Python dictionary, then the elements. */
#include "files/npy.h"

#include "base/checked.h"
#include "base/error.h"
#include "base/text.h"
#include "formats/impostor.h"
#include "tensor/dtype.h"
#include "tensor/tensor.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAGIC_BYTES = 6,
    PREFIX_BYTES = 10,
    HEADER_ALIGNMENT = 64,
    LARGEST_HEADER = 65536
};

static const char spaces[] = " \t\r\n";

static const char *const type_codes[DTYPE_END] = {
    [RABBET_BOOL] = "b1",      [RABBET_INT8] = "i1",        [RABBET_INT16] = "i2",   [RABBET_INT32] = "i4",
    [RABBET_INT64] = "i8",     [RABBET_UINT8] = "u1",       [RABBET_UINT16] = "u2",  [RABBET_UINT32] = "u4",
    [RABBET_UINT64] = "u8",    [RABBET_FLOAT16] = "f2",     [RABBET_FLOAT32] = "f4", [RABBET_FLOAT64] = "f8",
    [RABBET_COMPLEX64] = "c8", [RABBET_COMPLEX128] = "c16",
};

typedef struct npy_header {
    rabbet_dtype dtype;
    bool big_endian;
    bool fortran_order;
    size_t rank;
    int64_t shape[RABBET_MAX_RANK];
    size_t data_offset;
} npy_header;

bool npy_matches(mapping file) {
    return file_has_magic(file, 0, "\x93NUMPY");
}

static bool is_quote(char character) {
    return character == '\'' || character == '"';
}

/* The text of the value under `key`; "" if there is none. */
static const char *find_value(const char *dictionary, const char *key) {
    const char *at = strstr(dictionary, key);
    if (!at || at == dictionary || !is_quote(at[-1]) || !is_quote(at[strlen(key)]))
        return "";
    at += strlen(key) + 1;
    at += strspn(at, spaces);
    return *at == ':' ? at + 1 + strspn(at + 1, spaces) : "";
}

static rabbet_status parse_type(const char *text, npy_header *header, rabbet_error *error) {
    if (*text == '[')
        return fail(error, RABBET_UNSUPPORTED, "the array holds records, not numbers");
    if (!is_quote(*text++))
        return fail(error, RABBET_CORRUPT_DATA, "the .npy header has no element type");
    header->big_endian = *text == '>';
    const char *code = text + (*text && strchr("<>|=", *text));
    size_t length = strcspn(code, "'\"");
    for (size_t i = 0; i < DTYPE_END; i++)
        if (type_codes[i] && strlen(type_codes[i]) == length && strncmp(type_codes[i], code, length) == 0)
            header->dtype = (rabbet_dtype)i;
    if (header->dtype)
        return RABBET_OK;
    const char *kind = *code == 'O'                   ? "Python objects"
                       : *code == 'U' || *code == 'S' ? "strings"
                                                      : "elements that rabbet cannot read";
    return fail(error, RABBET_UNSUPPORTED, "the array holds %s ('%.*s'); save it as plain numbers", kind,
                (int)size_min(length, 16), code);
}

static rabbet_status parse_shape(const char *text, npy_header *header, rabbet_error *error) {
    if (*text++ != '(')
        return fail(error, RABBET_CORRUPT_DATA, "the .npy header has no shape");
    for (text += strspn(text, spaces); *text != ')'; text += strspn(text, spaces)) {
        if (header->rank == RABBET_MAX_RANK)
            return fail(error, RABBET_LIMIT_EXCEEDED, "the array's rank is over the limit of %d", RABBET_MAX_RANK);
        char *end;
        errno = 0;
        header->shape[header->rank++] = strtoll(text, &end, 10);
        /* Python 2 wrote an L after long integers. */
        const char *next = end + (*end == 'L');
        next += strspn(next, spaces);
        if (errno || end == text || (*next != ',' && *next != ')'))
            return fail(error, RABBET_CORRUPT_DATA, "the shape in the .npy header is damaged");
        text = next + (*next == ',');
    }
    return RABBET_OK;
}

static rabbet_status parse_dictionary(const char *dictionary, npy_header *header, rabbet_error *error) {
    TRY(parse_type(find_value(dictionary, "descr"), header, error));
    const char *order = find_value(dictionary, "fortran_order");
    header->fortran_order = strncmp(order, "True", 4) == 0;
    if (!header->fortran_order && strncmp(order, "False", 5) != 0)
        return fail(error, RABBET_CORRUPT_DATA, "the .npy header has no memory order");
    return parse_shape(find_value(dictionary, "shape"), header, error);
}

static rabbet_status read_header(mapping file, npy_header *header, rabbet_error *error) {
    if (file.size < PREFIX_BYTES + 2)
        return fail(error, RABBET_CORRUPT_DATA, "the file is cut short, inside its header");
    unsigned version = file.bytes[MAGIC_BYTES];
    if (version < 1 || version > 3)
        return fail(error, RABBET_UNSUPPORTED, "the file is .npy version %u; rabbet reads 1 to 3", version);
    size_t start = version == 1 ? PREFIX_BYTES : PREFIX_BYTES + 2;
    size_t length = 0;
    memcpy(&length, file.bytes + MAGIC_BYTES + 2, start - MAGIC_BYTES - 2);
    if (length > file.size - start)
        return fail(error, RABBET_CORRUPT_DATA, "the file is cut short, inside its header");
    if (length > LARGEST_HEADER)
        return fail(error, RABBET_LIMIT_EXCEEDED, "the header has %zu bytes; the limit is %d", length, LARGEST_HEADER);
    header->data_offset = start + length;
    char *dictionary = strndup((const char *)file.bytes + start, length);
    rabbet_status status = dictionary ? parse_dictionary(dictionary, header, error) : fail_memory(error);
    free(dictionary);
    return status;
}

static void copy_from_fortran_order(const uint8_t *source, rabbet_tensor *tensor) {
    size_t width = rabbet_dtype_bits(tensor->dtype) / 8;
    size_t strides[RABBET_MAX_RANK];
    int64_t index[RABBET_MAX_RANK] = {0};
    for (size_t axis = 0; axis < tensor->rank; axis++)
        strides[axis] = axis ? strides[axis - 1] * (size_t)tensor->shape[axis - 1] : width;
    size_t from = 0;
    for (size_t to = 0; to < tensor->byte_size; to += width) {
        memcpy((uint8_t *)tensor->data + to, source + from, width);
        for (size_t axis = tensor->rank; axis-- > 0;) {
            from += strides[axis];
            if (++index[axis] < tensor->shape[axis])
                break;
            from -= strides[axis] * (size_t)index[axis];
            index[axis] = 0;
        }
    }
}

static void swap_bytes(rabbet_tensor *tensor) {
    size_t width = dtype_alignment(tensor->dtype);
    uint8_t *data = tensor->data;
    for (size_t start = 0; start < tensor->byte_size; start += width) {
        for (size_t low = start, high = start + width - 1; low < high; low++, high--) {
            uint8_t byte = data[low];
            data[low] = data[high];
            data[high] = byte;
        }
    }
}

rabbet_status npy_read(mapping file, rabbet_tensor **out_tensor, rabbet_error *error) {
    *out_tensor = NULL;
    npy_header header = {0};
    TRY(read_header(file, &header, error));
    size_t size;
    if (!shape_byte_size(header.dtype, header.rank, header.shape, &size))
        return fail(error, RABBET_CORRUPT_DATA, "the shape in the .npy header is not valid");
    size_t present = file.size - header.data_offset;
    if (present != size)
        return fail(error, RABBET_CORRUPT_DATA, "the file %s: %s needs %zu bytes, and it has %zu",
                    present < size ? "is cut short" : "holds more than one array",
                    type_format(header.dtype, header.rank, header.shape, NULL).text, size, present);
    TRY(tensor_create(header.dtype, header.rank, header.shape, out_tensor, error));
    if (header.fortran_order)
        copy_from_fortran_order(file.bytes + header.data_offset, *out_tensor);
    else
        memcpy((*out_tensor)->data, file.bytes + header.data_offset, size);
    if (header.big_endian)
        swap_bytes(*out_tensor);
    return RABBET_OK;
}

static rabbet_status write_native(const char *path, const rabbet_tensor *tensor, rabbet_error *error) {
    char dictionary[1024] = "";
    text_append(dictionary, sizeof dictionary, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                rabbet_dtype_bits(tensor->dtype) == 8 ? '|' : '<', type_codes[tensor->dtype]);
    for (size_t axis = 0; axis < tensor->rank; axis++)
        text_append(dictionary, sizeof dictionary, "%" PRId64 ", ", tensor->shape[axis]);
    text_append(dictionary, sizeof dictionary, ")}");
    int length = (int)round_up(PREFIX_BYTES + strlen(dictionary) + 1, HEADER_ALIGNMENT) - PREFIX_BYTES;

    FILE *file = fopen(path, "wbe");
    if (!file)
        return fail_system(error, "cannot write '%s'", path);
    fprintf(file, "\x93NUMPY%c%c%c%c%-*s\n", 1, 0, length & 0xff, length >> 8, length - 1, dictionary);
    if (tensor->byte_size)
        fwrite(tensor->data, 1, tensor->byte_size, file);
    bool failed = ferror(file);
    return fclose(file) != 0 || failed ? fail_system(error, "cannot write '%s'", path) : RABBET_OK;
}

rabbet_status npy_write(const char *path, const rabbet_tensor *tensor, rabbet_error *error) {
    if (type_codes[tensor->dtype])
        return write_native(path, tensor, error);
    dtype_kind kind = dtype_traits_of(tensor->dtype)->kind;
    rabbet_tensor *wider;
    TRY(tensor_convert(tensor,
                       kind == DTYPE_FLOAT    ? RABBET_FLOAT32
                       : kind == DTYPE_SIGNED ? RABBET_INT8
                                              : RABBET_UINT8,
                       &wider, error));
    rabbet_status status = write_native(path, wider, error);
    rabbet_tensor_release(wider);
    return status;
}
