/* What a .rknn file tells of its own making. */
#ifndef RABBET_FORMATS_RKNN_RKNN_H
#define RABBET_FORMATS_RKNN_RKNN_H
#include "base/json.h"
#include "platform/file.h"

/** Whether the model has a list of shapes. Older toolkits do not say. */
typedef enum rknn_shapes {
    RKNN_SHAPES_UNKNOWN,
    RKNN_SHAPES_ONE,
    RKNN_SHAPES_LISTED
} rknn_shapes;

typedef struct rknn_origin {
    char toolkit[64];
    /** Such as "rk3566, rk3568". */
    char chips[128];
    rknn_shapes shapes;
    /** The names of operators that the application would have to register, or "". */
    char custom_operators[128];
    /** Only the runtime can read it, so nothing else here is known. */
    bool is_encrypted;
} rknn_origin;

/** `out_channels_last` is the caller's. It is true at the name of each input that the source model takes as NHWC. */
rabbet_status rknn_read_origin(mapping file, rknn_origin *out_origin, json_t **out_channels_last, rabbet_error *error);

#endif
