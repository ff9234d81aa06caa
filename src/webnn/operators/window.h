/* What convolutions and poolings share: a window that slides over the last two axes of an NCHW image. */
#ifndef RABBET_WEBNN_OPERATORS_WINDOW_H
#define RABBET_WEBNN_OPERATORS_WINDOW_H

#include "webnn/operator.h"

typedef struct window {
    /** From the caller's layout to NCHW. */
    const int64_t *order;
    onnx_value *image;
    int64_t sizes[2];
    int64_t strides[2];
    int64_t dilations[2];
    int64_t before[2];
    int64_t after[2];
} window;

/** All but the sizes. */
static inline rabbet_status take_window(const call *op, window *out_window) {
    int64_t padding[4];
    TRY(take_layout(op, &out_window->order));
    TRY(take_list(op, op->options->padding, "padding", 4, 0, padding));
    TRY(take_list(op, op->options->strides, "strides", 2, 1, out_window->strides));
    TRY(take_list(op, op->options->dilations, "dilations", 2, 1, out_window->dilations));
    for (size_t i = 0; i < 2; i++) {
        out_window->before[i] = padding[2 * i];
        out_window->after[i] = padding[2 * i + 1];
    }
    out_window->image = emit_transpose(op->model, op->operands[0], out_window->order);
    return RABBET_OK;
}

static inline int64_t window_span(const window *slide, size_t i) {
    return (slide->sizes[i] - 1) * slide->dilations[i] + 1;
}

/** How far the window can move; negative if it does not fit. */
static inline int64_t window_travel(const window *slide, size_t i) {
    return size_of(slide->image, 2 + i) + slide->before[i] + slide->after[i] - window_span(slide, i);
}

static inline onnx_value *with_window(onnx_model *model, onnx_value *result, const window *slide) {
    with_ints(model, result, "kernel_shape", slide->sizes, 2);
    with_ints(model, result, "strides", slide->strides, 2);
    with_ints(model, result, "dilations", slide->dilations, 2);
    return with_ints(model, result, "pads",
                     (int64_t[]){slide->before[0], slide->before[1], slide->after[0], slide->after[1]}, 4);
}

#endif
