/* The stand-in's models. It shares no arithmetic with rabbet, so that a mistake there does not cancel out. */
#include "doubles/rknn_model.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

static double number_at(const json_t *object, const char *key, double otherwise) {
    return json_object_get(object, key) ? json_number_value(json_object_get(object, key)) : otherwise;
}

static bool text_is(const json_t *object, const char *key, const char *text) {
    const char *value = json_string_value(json_object_get(object, key));
    return value && strcmp(value, text) == 0;
}

static uint32_t element_size(const rk_attributes *attributes) {
    return attributes->type == RK_FLOAT32 ? 4 : attributes->type == RK_FLOAT16 ? 2 : 1;
}

static void set_shape(rk_attributes *attributes, uint32_t format, uint32_t rank, const size_t *shape) {
    attributes->format = format;
    attributes->rank = rank;
    attributes->element_count = 1;
    for (size_t axis = 0; axis < rank; axis++)
        attributes->element_count *= attributes->shape[axis] = (uint32_t)shape[axis];
    attributes->padded_size = attributes->dense_size = attributes->element_count * element_size(attributes);
}

/* Inputs that could be pictures are NHWC with longer rows. Other images have a block more than their channels need. */
static void lay_out_image(fake_tensor *tensor, const size_t *shape, bool is_input, bool labelled_last) {
    size_t images = tensor->images = shape[0];
    size_t channels = tensor->channels = shape[1];
    size_t height = tensor->height = shape[2];
    size_t width = tensor->width = shape[3];
    const size_t packed[] = {images, height, width, channels};
    set_shape(&tensor->logical, is_input || labelled_last ? RK_NHWC : RK_NCHW, 4, is_input ? packed : shape);
    rk_attributes *native = &tensor->native;
    size_t lanes = 16 / element_size(native);
    if (is_input && channels <= 4) {
        set_shape(native, RK_NHWC, 4, packed);
        native->row_stride = (uint32_t)(width / 8 + 1) * 8;
        native->padded_size = (uint32_t)(images * height * native->row_stride * channels * element_size(native));
    } else {
        set_shape(native, RK_NC1HWC2, 5, (size_t[]){images, (channels + lanes - 1) / lanes + 1, height, width, lanes});
    }
}

fake_tensor fake_describe(const json_t *trailer, size_t index, size_t set) {
    const json_t *record = json_array_get(json_object_get(trailer, "norm_tensor"), index);
    const json_t *sizes = json_array_get(json_object_get(record, "sizes"), set);
    const json_t *type = json_object_get(record, "dtype");
    size_t inputs = (size_t)number_at(trailer, "input_num", 0);
    sizes = sizes ? sizes : json_object_get(record, "size");
    size_t shape[RK_MAX_RANK] = {0};
    for (size_t axis = 0; axis < json_array_size(sizes); axis++)
        shape[axis] = (size_t)json_integer_value(json_array_get(sizes, axis));

    /* As with rknn_batch_size, the file lists one batch. */
    shape[0] *= (size_t)number_at(trailer, "batches", 1);

    /* The real one calls even floats affine. */
    rk_attributes common = {
        .index = (uint32_t)(index < inputs ? index : index - inputs),
        .type = text_is(type, "vx_type", "int8")      ? RK_INT8
                : text_is(type, "vx_type", "float32") ? RK_FLOAT32
                                                      : RK_FLOAT16,
        .quantization = RK_AFFINE,
        .scale = (float)number_at(record, "scale", 1),
        .zero_point = (int32_t)number_at(record, "zero_point", 0),
    };
    snprintf(common.name, sizeof common.name, "%s", json_string_value(json_object_get(record, "url")));
    set_shape(&common, RK_NO_FORMAT, (uint32_t)json_array_size(sizes), shape);
    fake_tensor tensor = {.logical = common,
                          .native = common,
                          .is_image = common.rank == 4,
                          .channels_last = json_is_true(json_object_get(record, "channels_last"))};
    if (tensor.is_image)
        lay_out_image(&tensor, shape, index < inputs, text_is(trailer, "ori_network_platform", "TFLite"));
    return tensor;
}

/* Where an element of the source model's tensor lies. */
static size_t place_of(const fake_tensor *tensor, size_t element) {
    if (!tensor->is_image)
        return element;
    size_t pixels = tensor->height * tensor->width;
    size_t image = element / (pixels * tensor->channels);
    size_t channel = (tensor->channels_last ? element : element / pixels) % tensor->channels;
    size_t pixel = (tensor->channels_last ? element / tensor->channels : element) % pixels;
    const rk_attributes *native = &tensor->native;
    if (native->format == RK_NHWC)
        return ((image * tensor->height + pixel / tensor->width) * native->row_stride + pixel % tensor->width) *
                   tensor->channels +
               channel;
    size_t lanes = native->shape[4];
    return ((image * native->shape[1] + channel / lanes) * pixels + pixel) * lanes + channel % lanes;
}

static float from_half(uint16_t bits) {
    int exponent = bits >> 10 & 31;
    float size = exponent == 31 ? NAN
                 : exponent     ? ldexpf((float)(bits & 1023) + 1024, exponent - 25)
                                : ldexpf((float)(bits & 1023), -24);
    return bits & 0x8000 ? -size : size;
}

static uint16_t to_half(float value) {
    float size = fabsf(value);
    int exponent = size >= 0x1p-14F && size < 65520 ? ilogbf(size) : -14;
    long bits = size < 65520 ? lrintf(ldexpf(size, 10 - exponent)) + (exponent + 14) * 1024L : 0x7e00;
    return (uint16_t)(bits | (signbit(value) ? 0x8000 : 0));
}

static float load_one(const rk_attributes *native, const void *memory, size_t place) {
    if (native->type == RK_INT8)
        return (float)(((const int8_t *)memory)[place] - native->zero_point) * native->scale;
    return native->type == RK_FLOAT16 ? from_half(((const uint16_t *)memory)[place]) : ((const float *)memory)[place];
}

static bool spare_lanes_are_zero(const fake_tensor *tensor, const void *memory) {
    const rk_attributes *native = &tensor->native;
    for (size_t place = 0; native->format == RK_NC1HWC2 && place < native->element_count; place++) {
        size_t lanes = native->shape[4];
        size_t block = place / lanes / (tensor->height * tensor->width) % native->shape[1];
        if (block * lanes + place % lanes >= tensor->channels && load_one(native, memory, place) != 0)
            return false;
    }
    return true;
}

bool fake_load(const fake_tensor *tensor, const void *memory, bool is_frame, float *values) {
    for (size_t i = 0; i < tensor->logical.element_count; i++) {
        size_t place = place_of(tensor, i);
        values[i] =
            is_frame ? ((float)((const uint8_t *)memory)[place] - 128) / 64 : load_one(&tensor->native, memory, place);
    }
    return spare_lanes_are_zero(tensor, memory);
}

void fake_store(const fake_tensor *tensor, const float *values, void *memory) {
    const rk_attributes *native = &tensor->native;
    memset(memory, POISON, native->padded_size);
    for (size_t i = 0; i < tensor->logical.element_count; i++) {
        size_t place = place_of(tensor, i);
        if (native->type == RK_INT8)
            ((int8_t *)memory)[place] =
                (int8_t)fminf(fmaxf(rintf(values[i] / native->scale) + (float)native->zero_point, -128), 127);
        else if (native->type == RK_FLOAT16)
            ((uint16_t *)memory)[place] = to_half(values[i]);
        else
            ((float *)memory)[place] = values[i];
    }
}

enum {
    QUERY,
    KEY,
    VALUE,
    DECAY,
    BETA,
    STATE,
    OUTPUT,
    NEW_STATE
};

/* One token of one head. `first` is where its vectors start. */
static void delta_step(float *const *values, size_t first, size_t size, float *state) {
    const float *key = values[KEY] + first;
    for (size_t column = 0; column < size; column++) {
        float recalled = 0;
        for (size_t row = 0; row < size; row++) {
            state[row * size + column] *= expf(values[DECAY][first + row]);
            recalled += state[row * size + column] * key[row];
        }
        float change = values[BETA][first / size] * (values[VALUE][first + column] - recalled);
        float sum = 0;
        for (size_t row = 0; row < size; row++) {
            state[row * size + column] += key[row] * change;
            sum += state[row * size + column] * values[QUERY][first + row];
        }
        values[OUTPUT][first + column] = sum / sqrtf((float)size);
    }
}

static void gated_delta(const fake_tensor *tensors, float *const *values) {
    size_t heads = tensors[STATE].channels;
    size_t size = tensors[STATE].width;
    memcpy(values[NEW_STATE], values[STATE], heads * size * size * sizeof(float));
    for (size_t first = 0; first < tensors[QUERY].logical.element_count; first += size)
        delta_step(values, first, size, values[NEW_STATE] + first / size % heads * size * size);
}

/* Each output is a * first input + b * second input + c, and the program lists a, b and c for each. */
static void combine(const json_t *program, size_t inputs, size_t count, float *const *values) {
    for (size_t output = 0; 3 * output < json_array_size(program); output++) {
        float terms[3];
        for (size_t i = 0; i < 3; i++)
            terms[i] = (float)json_number_value(json_array_get(program, 3 * output + i));
        for (size_t i = 0; i < count; i++)
            values[inputs + output][i] =
                terms[0] * values[0][i] + (terms[1] != 0 ? terms[1] * values[1][i] : 0) + terms[2];
    }
}

bool fake_compute(const json_t *trailer, const fake_tensor *tensors, float *const *values) {
    const json_t *program = json_object_get(trailer, "program");
    if (strcmp(tensors[0].logical.name, "query") == 0)
        gated_delta(tensors, values);
    else if (program)
        combine(program, (size_t)number_at(trailer, "input_num", 0), tensors[0].logical.element_count, values);
    else
        return false;
    return true;
}
