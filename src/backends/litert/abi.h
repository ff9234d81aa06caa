/* What rabbet uses of LiteRT's C interface, from release 2.1.6 on. No package has the vendor's headers. */
#ifndef RABBET_BACKENDS_LITERT_ABI_H
#define RABBET_BACKENDS_LITERT_ABI_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    LRT_MAX_RANK = 8,
    LRT_ALIGNMENT = 64
};
/** XNNPACK reads up to this many bytes past the end of a tensor. */
enum {
    LRT_OVERREAD = 16
};
enum {
    LRT_OUT_OF_MEMORY = 2
};
enum {
    LRT_CPU = 1,
    LRT_GPU = 2
};
enum {
    LRT_GPU_F16 = 1,
    LRT_GPU_F32 = 2
};
enum {
    LRT_ANY_INTEGER = 2,
    LRT_ANY_STRING = 8
};
enum {
    LRT_LIBRARY_DIR = 22,
    LRT_ACCELERATORS = 24
};

typedef struct LiteRtCompiledModelT lrt_compiled_model;
typedef struct LiteRtEnvironmentT lrt_environment;
typedef struct LiteRtModelT lrt_model;
typedef struct LiteRtOpaqueOptionsT lrt_opaque_options;
typedef struct LiteRtOptionsT lrt_options;
typedef struct LiteRtSignatureT lrt_signature;
typedef struct LiteRtTensorBufferT lrt_buffer;
typedef struct lrt_metrics lrt_metrics;
typedef struct lrt_accelerator_metrics lrt_accelerator_metrics;

typedef struct lrt_environment_option {
    int tag;
    struct {
        int type;
        union {
            int64_t integer;
            const char *string;
        };
    } value;
} lrt_environment_option;

typedef struct lrt_layout {
    unsigned rank : 7;
    unsigned has_strides : 1;
    int32_t dimensions[LRT_MAX_RANK];
    uint32_t strides[LRT_MAX_RANK];
} lrt_layout;

typedef struct lrt_type {
    int element;
    lrt_layout layout;
} lrt_type;

typedef struct lrt_profiler lrt_profiler;

enum {
    LRT_OPERATOR_EVENT = 2,
    LRT_DELEGATE_EVENTS = 4 | 8
};

typedef struct lrt_event {
    const char *tag;
    int type;
    uint64_t start_us;
    uint64_t elapsed_us;
    size_t memory[6];
    uint64_t index;
    uint64_t subgraph;
    int source;
} lrt_event;

_Static_assert(sizeof(lrt_environment_option) == 24 && sizeof(lrt_type) == 72, "the sizes that the vendor asserts");

/* Our type, and the vendor's number. */
/* clang-format off */
#define LRT_TYPES(X) \
    X(RABBET_FLOAT32, 1) X(RABBET_INT32, 2) X(RABBET_UINT8, 3) X(RABBET_INT64, 4) X(RABBET_BOOL, 6) X(RABBET_INT16, 7) \
    X(RABBET_COMPLEX64, 8) X(RABBET_INT8, 9) X(RABBET_FLOAT16, 10) X(RABBET_FLOAT64, 11) X(RABBET_COMPLEX128, 12) \
    X(RABBET_UINT64, 13) X(RABBET_UINT32, 16) X(RABBET_UINT16, 17) X(RABBET_INT4, 18) X(RABBET_BFLOAT16, 19) \
    X(RABBET_INT2, 20) X(RABBET_UINT4, 21) X(RABBET_FLOAT8_E4M3FN, 22) X(RABBET_FLOAT8_E5M2, 23)

/* The result, the name without its "LiteRt", and the parameters. A status is 0 for success. */
#define LRT_FUNCTIONS(X) \
    X(int, CreateEnvironment, int, const lrt_environment_option *, lrt_environment **) \
    X(void, DestroyEnvironment, lrt_environment *) \
    X(int, CreateModelFromBuffer, lrt_environment *, const void *, size_t, lrt_model **) \
    X(void, DestroyModel, lrt_model *) \
    X(int, GetModelSignature, lrt_model *, size_t, lrt_signature **) \
    X(int, GetSignatureKey, lrt_signature *, const char **) \
    X(int, GetSignatureInputName, lrt_signature *, size_t, const char **) \
    X(int, CreateOptions, lrt_options **) \
    X(void, DestroyOptions, lrt_options *) \
    X(int, SetOptionsHardwareAccelerators, lrt_options *, int) \
    X(int, CreateOpaqueOptions, const char *, void *, void (*)(void *), lrt_opaque_options **) \
    X(int, AddOpaqueOptions, lrt_options *, lrt_opaque_options *) \
    X(int, CreateCompiledModel, lrt_environment *, lrt_model *, lrt_options *, lrt_compiled_model **) \
    X(void, DestroyCompiledModel, lrt_compiled_model *) \
    X(int, SetCompiledModelCancellationFunction, lrt_compiled_model *, void *, bool (*)(void *)) \
    X(int, CompiledModelResizeInputTensorNonStrict, lrt_compiled_model *, size_t, size_t, const int *, size_t) \
    X(int, GetCompiledModelOutputTensorLayouts, lrt_compiled_model *, size_t, size_t, lrt_layout *, bool) \
    X(int, RunCompiledModel, lrt_compiled_model *, size_t, size_t, lrt_buffer **, size_t, lrt_buffer **) \
    X(int, CreateTensorBufferFromHostMemory, const lrt_type *, void *, size_t, void (*)(void *), lrt_buffer **) \
    X(void, DestroyTensorBuffer, lrt_buffer *) \
    X(int, CompiledModelGetProfiler, lrt_compiled_model *, lrt_profiler **) \
    X(int, ResetProfiler, lrt_profiler *) \
    X(int, StartProfiler, lrt_profiler *) \
    X(int, GetNumProfilerEvents, lrt_profiler *, int *) \
    X(int, GetProfilerEvents, lrt_profiler *, int, lrt_event *)

/* Absent from older releases. They came all together. */
#define LRT_OPTIONAL_FUNCTIONS(X) \
    X(int, CompiledModelGetDelegationMetrics, lrt_compiled_model *, const lrt_metrics **) \
    X(int, GetDelegationMetricsTotalNodeCount, const lrt_metrics *, int *) \
    X(int, GetNumDelegationMetricsAccelerators, const lrt_metrics *, size_t *) \
    X(int, GetDelegationMetricsAccelerator, const lrt_metrics *, size_t, const lrt_accelerator_metrics **) \
    X(int, GetAcceleratorDelegationMetricsHardwareType, const lrt_accelerator_metrics *, int *) \
    X(int, GetAcceleratorDelegationMetricsDelegatedNodeCount, const lrt_accelerator_metrics *, int *)
/* clang-format on */

#define LRT_MEMBER(result, name, ...) result (*name)(__VA_ARGS__); /* NOLINT(bugprone-macro-parentheses) */
typedef struct lrt_api {
    LRT_FUNCTIONS(LRT_MEMBER)
    LRT_OPTIONAL_FUNCTIONS(LRT_MEMBER)
} lrt_api;

#endif
