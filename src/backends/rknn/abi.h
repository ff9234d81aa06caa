/* What rabbet uses of librknnrt's C interface, from release 1.4 on. No package has the vendor's header. */
#ifndef RABBET_BACKENDS_RKNN_ABI_H
#define RABBET_BACKENDS_RKNN_ABI_H
#include <stddef.h>
#include <stdint.h>

#ifdef __arm__
typedef uint32_t rk_context;
#else
typedef uint64_t rk_context;
#endif

enum {
    RK_MAX_RANK = 16,
    RK_NAME_BYTES = 256,
    RK_MAX_SHAPES = 512
};
enum {
    RK_KEEP_PRIORITY = 0x2000,
    RK_CALLER_SYNCS_INPUTS = 0x4000,
    RK_CALLER_SYNCS_OUTPUTS = 0x8000
};
/** Each query of an input's attributes is followed by the same for an output. */
enum {
    RK_QUERY_COUNTS = 0,
    RK_QUERY_INPUT = 1,
    RK_QUERY_NATIVE_INPUT = 8,
    RK_QUERY_SHAPE_LIST = 13,
    RK_QUERY_CURRENT_INPUT = 14,
    RK_QUERY_CURRENT_NATIVE_INPUT = 16,
};
enum {
    RK_NCHW,
    RK_NHWC,
    RK_NC1HWC2,
    RK_NO_FORMAT
};
enum {
    RK_FLOAT32,
    RK_FLOAT16,
    RK_INT8,
    RK_UINT8,
    RK_INT16,
    RK_UINT16,
    RK_INT32,
    RK_UINT32,
    RK_INT64,
    RK_BOOL,
    RK_INT4,
    RK_BFLOAT16
};
enum {
    RK_NOT_QUANTIZED,
    RK_FIXED_POINT,
    RK_AFFINE
};
enum {
    RK_TO_DEVICE = 1,
    RK_FROM_DEVICE = 2
};
/** A mask has a bit for each core, or is one of these. */
enum {
    RK_ANY_CORE = 0,
    RK_ALL_CORES = 0xffff
};
enum {
    RK_MAX_CORES = 3
};

typedef struct rk_counts {
    uint32_t inputs;
    uint32_t outputs;
} rk_counts;

typedef struct rk_attributes {
    uint32_t index;
    uint32_t rank;
    uint32_t shape[RK_MAX_RANK];
    char name[RK_NAME_BYTES];
    uint32_t element_count;
    uint32_t dense_size;
    uint32_t format;
    uint32_t type;
    uint32_t quantization;
    int8_t fraction_bits;
    int32_t zero_point;
    float scale;
    /** In pixels; 0 for the width. */
    uint32_t row_stride;
    uint32_t padded_size;
    /** With 0 the runtime normalises and converts an input from `type` and `format`. */
    uint8_t pass_through;
    uint32_t height_stride;
} rk_attributes;

typedef struct rk_shape_list {
    uint32_t index;
    uint32_t count;
    uint32_t format;
    char name[RK_NAME_BYTES];
    uint32_t shapes[RK_MAX_SHAPES][RK_MAX_RANK];
    uint32_t rank;
} rk_shape_list;

typedef struct rk_memory {
    void *address;
    uint64_t physical_address;
    int32_t descriptor;
    int32_t offset;
    uint32_t size;
    uint32_t flags;
    void *vendor_data;
} rk_memory;

_Static_assert(sizeof(rk_attributes) == 376 && offsetof(rk_attributes, element_count) == 328 &&
                   offsetof(rk_attributes, zero_point) == 352 && offsetof(rk_attributes, pass_through) == 368,
               "the vendor's layout");
_Static_assert(sizeof(rk_shape_list) == 33040 && (sizeof(void *) < 8 || sizeof(rk_memory) == 40),
               "the vendor's layout");

/* Each symbol is "rknn_" and the name. An int is 0 or a negative error code. */
#define RK_FUNCTIONS(X)                                                                             \
    X(int, init, rk_context *out_context, void *model, uint32_t size, uint32_t flags, void *extras) \
    X(int, destroy, rk_context context)                                                             \
    X(int, query, rk_context context, int query, void *answer, uint32_t size)                       \
    X(rk_memory *, create_mem, rk_context context, uint32_t size)                                   \
    X(int, destroy_mem, rk_context context, rk_memory *memory)                                      \
    X(int, set_io_mem, rk_context context, rk_memory *memory, rk_attributes *attributes)            \
    X(int, run, rk_context context, void *extras)

/* Older releases and the builds for small chips lack some of these. */
#define RK_OPTIONAL_FUNCTIONS(X)                                                                            \
    X(int, dup_context, rk_context *original, rk_context *out_context)                                      \
    X(int, set_core_mask, rk_context context, int mask)                                                     \
    X(int, set_input_shapes, rk_context context, uint32_t count, rk_attributes *inputs)                     \
    X(int, mem_sync, rk_context context, rk_memory *memory, int direction)                                  \
    X(rk_memory *, create_mem_from_fd, rk_context context, int32_t descriptor, void *mapped, uint32_t size, \
      int32_t offset)

#define RK_FUNCTION_FIELD(result, name, ...) result (*name)(__VA_ARGS__);
typedef struct rk_api {
    RK_FUNCTIONS(RK_FUNCTION_FIELD)
    RK_OPTIONAL_FUNCTIONS(RK_FUNCTION_FIELD)
} rk_api;

#endif
