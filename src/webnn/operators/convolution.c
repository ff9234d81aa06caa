/* Convolutions, and their transposes. */
#include "webnn/operators/window.h"

typedef struct convolution {
    window slide;
    /** In ONNX's layout. */
    onnx_value *filter;
    int64_t groups;
} convolution;

static rabbet_status take_convolution(const call *op, const char *const *layouts, const int64_t (*orders)[4],
                                      convolution *out) {
    size_t layout;
    TRY(take_window(op, &out->slide));
    TRY(take_word(op, op->options->filter_layout, "filter_layout", layouts, &layout));
    out->filter = emit_transpose(op->model, op->operands[1], orders[layout]);
    out->slide.sizes[0] = size_of(out->filter, 2);
    out->slide.sizes[1] = size_of(out->filter, 3);
    out->groups = integer_or(op->options->groups, 1);
    int64_t channels = size_of(out->slide.image, 1);
    REQUIRE(op, out->groups >= 1, "groups is %" PRId64 "; it must be at least 1", out->groups);
    REQUIRE(op, channels % out->groups == 0, "the input's %" PRId64 " channels do not divide into %" PRId64 " groups",
            channels, out->groups);
    return RABBET_OK;
}

static rabbet_status convolve(call *op, const convolution *work, onnx_shape shape, const int64_t *output_padding) {
    onnx_model *model = op->model;
    onnx_value *bias = optional(op->options->bias);
    TRY(require_shape(op, bias, "bias", ONNX_SHAPE(shape.sizes[1])));
    onnx_value *y = EMIT_AS(model, op->kind->op_type, op->dtype, shape, work->slide.image, work->filter, bias);
    with_int(model, with_window(model, y, &work->slide), "group", work->groups);
    if (output_padding)
        with_ints(model, y, "output_padding", output_padding, 2);
    return give(op, emit_transpose_back(model, y, work->slide.order));
}

static rabbet_status conv2d(call *op) {
    static const int64_t orders[][4] = {{0, 1, 2, 3}, {3, 2, 0, 1}, {0, 3, 1, 2}, {3, 0, 1, 2}};
    convolution work;
    TRY(take_convolution(op, (const char *const[]){"oihw", "hwio", "ohwi", "ihwo", NULL}, orders, &work));
    onnx_shape shape = work.slide.image->shape;
    REQUIRE(op, shape.sizes[1] / work.groups == size_of(work.filter, 1),
            "the filter takes %" PRId64 " channels, but a group of the input has %" PRId64, size_of(work.filter, 1),
            shape.sizes[1] / work.groups);
    shape.sizes[1] = size_of(work.filter, 0);
    REQUIRE(op, shape.sizes[1] % work.groups == 0,
            "the filter's %" PRId64 " output channels do not divide into %" PRId64 " groups", shape.sizes[1],
            work.groups);
    for (size_t i = 0; i < 2; i++) {
        REQUIRE(op, window_travel(&work.slide, i) >= 0, "the filter spans %" PRId64 ", more than the padded input",
                window_span(&work.slide, i));
        shape.sizes[2 + i] = window_travel(&work.slide, i) / work.slide.strides[i] + 1;
    }
    return convolve(op, &work, shape, NULL);
}

static rabbet_status conv_transpose2d(call *op) {
    static const int64_t orders[][4] = {{0, 1, 2, 3}, {3, 2, 0, 1}, {3, 0, 1, 2}};
    convolution work;
    const window *slide = &work.slide;
    int64_t extra[2];
    int64_t wanted[2];
    TRY(take_convolution(op, (const char *const[]){"iohw", "hwoi", "ohwi", NULL}, orders, &work));
    TRY(take_list(op, op->options->output_padding, "output_padding", 2, 0, extra));
    TRY(take_list(op, op->options->output_sizes, "output_sizes", 2, 1, wanted));
    onnx_shape shape = slide->image->shape;
    REQUIRE(op, shape.sizes[1] == size_of(work.filter, 0),
            "the filter takes %" PRId64 " channels, but the input has %" PRId64, size_of(work.filter, 0),
            shape.sizes[1]);
    shape.sizes[1] = size_of(work.filter, 1) * work.groups;
    for (size_t i = 0; i < 2; i++) {
        int64_t least =
            (shape.sizes[2 + i] - 1) * slide->strides[i] + window_span(slide, i) - slide->before[i] - slide->after[i];
        if (op->options->output_sizes.items) {
            extra[i] = wanted[i] - least;
            REQUIRE(op, extra[i] >= 0 && extra[i] < slide->strides[i],
                    "output_sizes holds %" PRId64 "; it must be from %" PRId64 " to %" PRId64, wanted[i], least,
                    least + slide->strides[i] - 1);
        }
        REQUIRE(op, extra[i] < slide->strides[i],
                "output_padding holds %" PRId64 "; it must be less than the stride, %" PRId64, extra[i],
                slide->strides[i]);
        shape.sizes[2 + i] = least + extra[i];
    }
    return convolve(op, &work, shape, extra);
}

static const operand_rule rules[] = {{"input", FLOAT_TYPES, RANK(4)},
                                     {"filter", SAME_TYPE, RANK(4)},
                                     {"bias", SAME_TYPE, RANK(1)},
                                     {"output", SAME_TYPE, RANK(4)}};

#define SHARED_OPTIONS "padding strides dilations groups layout filter_layout bias"

const operator_kind convolution_operators[] = {
    {"conv2d", conv2d, "Conv", rules, 2, .options = SHARED_OPTIONS},
    {"convTranspose2d", conv_transpose2d, "ConvTranspose", rules, 2,
     .options = SHARED_OPTIONS " output_padding output_sizes"},
    {0},
};
