/* What rabbet uses of OpenVINO's C interface. tests/backends/abi_openvino.c checks it against the headers. */
#ifndef RABBET_BACKENDS_OPENVINO_ABI_H
#define RABBET_BACKENDS_OPENVINO_ABI_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    OVC_INVALID_PARAMETER = -14
};

typedef struct ov_compiled_model ovc_compiled_model;
typedef struct ov_core ovc_core;
typedef struct ov_infer_request ovc_request;
typedef struct ov_model ovc_model;
typedef struct ov_output_const_port ovc_port;
typedef struct ov_tensor ovc_tensor;

typedef struct {
    const char *build;
    const char *description;
} ovc_version;

typedef struct {
    int64_t rank;
    int64_t *dims;
} ovc_shape;

typedef struct {
    int64_t min;
    int64_t max;
} ovc_range;

typedef struct {
    ovc_range rank;
    ovc_range *dims;
} ovc_partial_shape;

enum {
    OVC_EXECUTED = 2
};

typedef struct {
    unsigned status;
    int64_t real_time;
    int64_t cpu_time;
    const char *node_name;
    const char *exec_type;
    const char *node_type;
} ovc_node_profile;

typedef struct {
    ovc_node_profile *nodes;
    size_t count;
} ovc_profile;

typedef struct {
    char **names;
    size_t count;
} ovc_devices;

/* Our type, the vendor's name, and its number from release 2025.1 on. */
/* clang-format off */
#define OVC_TYPES(X) \
    X(RABBET_BOOL, BOOLEAN, 1) X(RABBET_BFLOAT16, BF16, 2) X(RABBET_FLOAT16, F16, 3) X(RABBET_FLOAT32, F32, 4) \
    X(RABBET_FLOAT64, F64, 5) X(RABBET_INT4, I4, 6) X(RABBET_INT8, I8, 7) X(RABBET_INT16, I16, 8) \
    X(RABBET_INT32, I32, 9) X(RABBET_INT64, I64, 10) X(RABBET_UINT2, U2, 12) X(RABBET_UINT4, U4, 14) \
    X(RABBET_UINT8, U8, 16) X(RABBET_UINT16, U16, 17) X(RABBET_UINT32, U32, 18) X(RABBET_UINT64, U64, 19) \
    X(RABBET_FLOAT8_E4M3FN, F8E4M3, 21) X(RABBET_FLOAT8_E5M2, F8E5M3, 22) X(RABBET_FLOAT4_E2M1, F4E2M1, 24) \
    X(RABBET_FLOAT8_E8M0, F8E8M0, 25)

/* The result, the name without its "ov_", and the parameters. A status is 0 for success. */
#define OVC_FUNCTIONS(X) \
    X(void, free, const char *) \
    X(const char *, get_last_err_msg, void) \
    X(int, get_openvino_version, ovc_version *) \
    X(void, version_free, ovc_version *) \
    X(int, core_create, ovc_core **) \
    X(void, core_free, ovc_core *) \
    X(int, core_get_available_devices, const ovc_core *, ovc_devices *) \
    X(void, available_devices_free, ovc_devices *) \
    X(int, core_get_property, const ovc_core *, const char *, const char *, char **) \
    X(int, core_set_property, const ovc_core *, const char *, ...) \
    X(int, core_read_model, const ovc_core *, const char *, const char *, ovc_model **) \
    X(int, core_read_model_from_memory_buffer, const ovc_core *, const char *, size_t, const ovc_tensor *, \
      ovc_model **) \
    X(int, core_compile_model, const ovc_core *, const ovc_model *, const char *, size_t, ovc_compiled_model **, ...) \
    X(int, core_import_model, const ovc_core *, const char *, size_t, const char *, ovc_compiled_model **) \
    X(int, model_reshape, const ovc_model *, const char **, const ovc_partial_shape *, size_t) \
    X(int, model_reshape_by_port_indexes, const ovc_model *, const size_t *, const ovc_partial_shape *, size_t) \
    X(void, model_free, ovc_model *) \
    X(int, compiled_model_export_model, const ovc_compiled_model *, const char *) \
    X(int, compiled_model_get_property, const ovc_compiled_model *, const char *, char **) \
    X(int, compiled_model_inputs_size, const ovc_compiled_model *, size_t *) \
    X(int, compiled_model_outputs_size, const ovc_compiled_model *, size_t *) \
    X(int, compiled_model_input_by_name, const ovc_compiled_model *, const char *, ovc_port **) \
    X(int, compiled_model_output_by_name, const ovc_compiled_model *, const char *, ovc_port **) \
    X(int, compiled_model_input_by_index, const ovc_compiled_model *, size_t, ovc_port **) \
    X(int, compiled_model_output_by_index, const ovc_compiled_model *, size_t, ovc_port **) \
    X(int, compiled_model_create_infer_request, const ovc_compiled_model *, ovc_request **) \
    X(void, compiled_model_free, ovc_compiled_model *) \
    X(int, port_get_element_type, const ovc_port *, unsigned *) \
    X(int, port_get_partial_shape, const ovc_port *, ovc_partial_shape *) \
    X(bool, partial_shape_is_dynamic, ovc_partial_shape) \
    X(void, partial_shape_free, ovc_partial_shape *) \
    X(void, output_const_port_free, ovc_port *) \
    X(int, infer_request_set_tensor_by_const_port, ovc_request *, const ovc_port *, const ovc_tensor *) \
    X(int, infer_request_get_tensor_by_const_port, const ovc_request *, const ovc_port *, ovc_tensor **) \
    X(int, infer_request_infer, ovc_request *) \
    X(int, infer_request_cancel, ovc_request *) \
    X(int, infer_request_get_profiling_info, const ovc_request *, ovc_profile *) \
    X(void, profiling_info_list_free, ovc_profile *) \
    X(void, infer_request_free, ovc_request *) \
    X(int, tensor_create, unsigned, ovc_shape, ovc_tensor **) \
    X(int, tensor_create_from_host_ptr, unsigned, ovc_shape, void *, ovc_tensor **) \
    X(int, tensor_get_shape, const ovc_tensor *, ovc_shape *) \
    X(int, tensor_get_element_type, const ovc_tensor *, unsigned *) \
    X(int, tensor_data, const ovc_tensor *, void **) \
    X(void, tensor_free, ovc_tensor *) \
    X(int, shape_free, ovc_shape *)

/* Absent from the oldest releases. */
#define OVC_OPTIONAL_FUNCTIONS(X) X(void, util_set_log_callback, void (*)(const char *))
/* clang-format on */

#define OVC_MEMBER(result, name, ...) result (*name)(__VA_ARGS__); /* NOLINT(bugprone-macro-parentheses) */
typedef struct ovc_api {
    OVC_FUNCTIONS(OVC_MEMBER)
    OVC_OPTIONAL_FUNCTIONS(OVC_MEMBER)
} ovc_api;

#endif
