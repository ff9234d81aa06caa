/* Pooling. Padding is no part of an average or a maximum, and a window that holds nothing else gives 0. */
#include "webnn/operators/window.h"

#include <math.h>

typedef struct pooling {
    /** Padded at the end as far as rounding up needs, so that ONNX can round down. */
    window slide;
    onnx_shape shape;
} pooling;

static int64_t divide_down(int64_t a, int64_t b) {
    return a / b - (a % b < 0);
}

static int64_t divide_up(int64_t a, int64_t b) {
    return -divide_down(-a, b);
}

/* The specification's text drops the padding when output_sizes is given. Its suite keeps it, and so does this. */
static rabbet_status take_pooling(const call *op, pooling *out) {
    window *slide = &out->slide;
    size_t rounding;
    int64_t wanted[2];
    int64_t sizes[2][2];
    TRY(take_window(op, slide));
    TRY(take_list(op, op->options->window_dimensions, "window_dimensions", 2, 1, slide->sizes));
    TRY(take_list(op, op->options->output_sizes, "output_sizes", 2, 1, wanted));
    TRY(take_word(op, op->options->output_shape_rounding, "output_shape_rounding",
                  (const char *const[]){"floor", "ceil", NULL}, &rounding));
    for (size_t i = 0; i < 2; i++) {
        if (!op->options->window_dimensions.items)
            slide->sizes[i] = size_of(slide->image, 2 + i);
        sizes[0][i] = divide_down(window_travel(slide, i), slide->strides[i]) + 1;
        sizes[1][i] = divide_up(window_travel(slide, i), slide->strides[i]) + 1;
    }
    if (op->options->output_sizes.items) {
        rounding = !shapes_equal(2, wanted, 2, sizes[0]);
        REQUIRE(op, shapes_equal(2, wanted, 2, sizes[rounding]),
                "output_sizes must be [%" PRId64 ", %" PRId64 "] or [%" PRId64 ", %" PRId64 "]", sizes[0][0],
                sizes[0][1], sizes[1][0], sizes[1][1]);
    }
    out->shape = slide->image->shape;
    for (size_t i = 0; i < 2; i++) {
        out->shape.sizes[2 + i] = sizes[rounding][i];
        REQUIRE(op, sizes[rounding][i] >= 1, "the window spans %" PRId64 ", more than the padded input",
                window_span(slide, i));
        if (rounding)
            slide->after[i] += (sizes[1][i] - 1) * slide->strides[i] - window_travel(slide, i);
    }
    return require_valid_result(op, out->shape);
}

static bool has_padding(const window *slide) {
    return slide->before[0] || slide->before[1] || slide->after[0] || slide->after[1];
}

/* Vendors refuse, or disagree, once a window can miss the image. */
static bool vendor_can_pad(const window *slide) {
    for (size_t i = 0; i < 2; i++)
        if (slide->before[i] >= slide->sizes[i] || slide->after[i] >= slide->sizes[i] || slide->dilations[i] > 1)
            return !has_padding(slide);
    return true;
}

static pooling pad_first(onnx_model *model, pooling work, double fill) {
    window *slide = &work.slide;
    const int64_t pads[] = {0, 0, slide->before[0], slide->before[1], 0, 0, slide->after[0], slide->after[1]};
    slide->image = emit_pad(model, slide->image, pads, "constant", emit_scalar(model, slide->image, fill));
    slide->before[0] = slide->before[1] = slide->after[0] = slide->after[1] = 0;
    return work;
}

static onnx_value *pool(onnx_model *model, const char *op_type, const pooling *work) {
    onnx_value *image = work->slide.image;
    return with_window(model, EMIT_AS(model, op_type, onnx_dtype(image), work->shape, image), &work->slide);
}

/* For each place of the window along one axis, the share of it that lies on the image. */
static onnx_value *coverage(onnx_model *model, const pooling *work, size_t i) {
    const window *slide = &work->slide;
    int64_t count = work->shape.sizes[2 + i];
    float *shares = onnx_array(model, (size_t)count, sizeof *shares);
    for (int64_t place = 0; shares && place < count; place++) {
        int64_t start = place * slide->strides[i] - slide->before[i];
        int64_t first = start < 0 ? divide_up(-start, slide->dilations[i]) : 0;
        int64_t end = divide_up(size_of(slide->image, 2 + i) - start, slide->dilations[i]);
        end = end < slide->sizes[i] ? end : slide->sizes[i];
        shares[place] = end > first ? (float)(end - first) / (float)slide->sizes[i] : 0;
    }
    return emit_along(model, onnx_new_constant(model, RABBET_FLOAT32, ONNX_SHAPE(count), shares), 2 + i, 4);
}

static onnx_value *shares_of(onnx_model *model, const pooling *work) {
    onnx_value *rows = coverage(model, work, 0);
    return EMIT(model, "Mul", rows, coverage(model, work, 1));
}

static onnx_value *zero_where_empty(onnx_model *model, onnx_value *shares, onnx_value *y) {
    onnx_value *is_covered = EMIT(model, "Greater", shares, emit_scalar(model, shares, 0));
    return EMIT(model, "Where", is_covered, y, emit_scalar(model, y, 0));
}

static rabbet_status average_pool(call *op) {
    onnx_model *model = op->model;
    pooling work;
    TRY(take_pooling(op, &work));
    const window *slide = &work.slide;
    onnx_value *y;
    if (!has_padding(slide) && shapes_equal(2, slide->sizes, 2, slide->image->shape.sizes + 2)) {
        y = EMIT_AS(model, "GlobalAveragePool", op->dtype, work.shape, slide->image);
    } else if (vendor_can_pad(slide)) {
        y = pool(model, "AveragePool", &work);
    } else {
        pooling padded = pad_first(model, work, 0);
        onnx_value *shares = shares_of(model, &work);
        y = emit_cast(model, pool(model, "AveragePool", &padded), RABBET_FLOAT32);
        y = emit_cast(model, zero_where_empty(model, shares, EMIT(model, "Div", y, shares)), op->dtype);
    }
    return give(op, emit_transpose_back(model, y, slide->order));
}

static rabbet_status l2_pool(call *op) {
    onnx_model *model = op->model;
    pooling work;
    TRY(take_pooling(op, &work));
    work.slide.image = EMIT(model, "Mul", work.slide.image, work.slide.image);
    work = pad_first(model, work, 0);
    onnx_value *y = pool(model, "AveragePool", &work);
    y = EMIT(model, "Mul", y, emit_scalar(model, y, (double)(work.slide.sizes[0] * work.slide.sizes[1])));
    return give(op, emit_transpose_back(model, EMIT(model, "Sqrt", y), work.slide.order));
}

/* ONNX pools no wide integers. The maximum over twice the width is that of two shifted copies, and so on up. */
static onnx_value *sliding_maximum(onnx_model *model, const pooling *work) {
    onnx_value *y = work->slide.image;
    for (size_t i = 0; i < 2; i++) {
        for (int64_t width = 1, more; width < work->slide.sizes[i]; width += more) {
            more = 2 * width < work->slide.sizes[i] ? width : work->slide.sizes[i] - width;
            int64_t shift = more * work->slide.dilations[i];
            onnx_value *near = emit_slice(model, y, 2 + i, 0, size_of(y, 2 + i) - shift, 1);
            y = EMIT(model, "Max", near, emit_slice(model, y, 2 + i, shift, size_of(y, 2 + i) - shift, 1));
        }
        y = emit_slice(model, y, 2 + i, 0, work->shape.sizes[2 + i], work->slide.strides[i]);
    }
    return y;
}

static rabbet_status max_pool(call *op) {
    onnx_model *model = op->model;
    pooling work;
    TRY(take_pooling(op, &work));
    bool is_native = DTYPE_BIT(op->dtype) & (FLOAT_TYPES | BYTE_TYPES);
    if (is_native && vendor_can_pad(&work.slide))
        return give(op, emit_transpose_back(model, pool(model, "MaxPool", &work), work.slide.order));
    pooling padded = pad_first(model, work, -INFINITY);
    onnx_value *y = is_native ? pool(model, "MaxPool", &padded) : sliding_maximum(model, &padded);
    if (!vendor_can_pad(&work.slide))
        y = zero_where_empty(model, shares_of(model, &work), y);
    return give(op, emit_transpose_back(model, y, work.slide.order));
}

static const operand_rule real[] = {{"input", FLOAT_TYPES, RANK(4)}, {"output", SAME_TYPE, RANK(4)}};
static const operand_rule any[] = {{"input", ALL_TYPES, RANK(4)}, {"output", SAME_TYPE, RANK(4)}};

#define OPTIONS "window_dimensions padding strides dilations layout output_shape_rounding output_sizes"

const operator_kind pooling_operators[] = {
    {"averagePool2d", average_pool, "AveragePool", real, 1, .options = OPTIONS},
    {"l2Pool2d", l2_pool, "AveragePool", real, 1, OPTIONS, .widens = true},
    {"maxPool2d", max_pool, "MaxPool", any, 1, .options = OPTIONS},
    {0},
};
