/* Working out a tensor's layout from the runtime's attributes. A guess here would give wrong numbers, so there is none.
 */
#include "backends/rknn/form.h"

#include "base/checked.h"
#include "base/error.h"

#include <math.h>
#include <string.h>

static const struct {
    rabbet_dtype dtype;
    /* The range of a zero point, for the types that are quantised. The runtime calls the others affine too. */
    int32_t least, most;
} types[] = {
    [RK_FLOAT32] = {.dtype = RABBET_FLOAT32},
    [RK_FLOAT16] = {.dtype = RABBET_FLOAT16},
    [RK_INT8] = {RABBET_INT8, INT8_MIN, INT8_MAX},
    [RK_UINT8] = {RABBET_UINT8, 0, UINT8_MAX},
    [RK_INT16] = {RABBET_INT16, INT16_MIN, INT16_MAX},
    [RK_UINT16] = {RABBET_UINT16, 0, UINT16_MAX},
    [RK_INT32] = {.dtype = RABBET_INT32},
    [RK_UINT32] = {.dtype = RABBET_UINT32},
    [RK_INT64] = {.dtype = RABBET_INT64},
    [RK_BOOL] = {.dtype = RABBET_BOOL},
    [RK_BFLOAT16] = {.dtype = RABBET_BFLOAT16},
};

static rabbet_status take_type(tensor_form *form, rabbet_error *error) {
    const rk_attributes *native = &form->native;
    if (native->type >= COUNT_OF(types) || !types[native->type].dtype)
        return fail(error, RABBET_UNSUPPORTED, "it has RKNN's type %u, which rabbet cannot stage", native->type);
    form->dtype = types[native->type].dtype;
    form->image.element_size = rabbet_dtype_bits(form->dtype) / 8;
    if (!types[native->type].most || native->quantization == RK_NOT_QUANTIZED)
        return RABBET_OK;
    bool affine = native->quantization == RK_AFFINE;
    form->scale = affine ? native->scale : ldexpf(1, -native->fraction_bits);
    form->zero_point = affine ? native->zero_point : 0;
    if (native->quantization > RK_AFFINE || !isfinite(form->scale) || form->scale <= 0 ||
        form->zero_point < types[native->type].least || form->zero_point > types[native->type].most)
        return fail(error, RABBET_UNSUPPORTED, "its quantisation (kind %u, scale %g, zero point %d) is not valid",
                    native->quantization, form->scale, form->zero_point);
    return RABBET_OK;
}

/* The runtime lists a 4-D input as NHWC, whatever the order of the source model. */
static void take_shape(tensor_form *form, const rk_attributes *logical, host_order order) {
    size_t sizes[4] = {1, 1, 1, 1};
    form->rank = logical->rank;
    for (size_t axis = 0; axis < logical->rank; axis++) {
        form->shape[axis] = logical->shape[axis];
        if (axis < COUNT_OF(sizes))
            sizes[axis] = logical->shape[axis];
    }
    bool listed_last = logical->rank == 4 && logical->format == RK_NHWC;
    size_t element_size = form->image.element_size;
    form->image = listed_last ? (layout_shape){sizes[0], sizes[3], sizes[1], sizes[2], element_size}
                              : (layout_shape){sizes[0], sizes[1], sizes[2], sizes[3], element_size};
    const layout_shape *image = &form->image;
    bool stays_last = listed_last && order != CHANNELS_FIRST;
    form->host = stays_last ? layout_nhwc(image->channels, image->width) : layout_nchw(image->channels, image->width);
    if (listed_last && !stays_last) {
        form->shape[1] = (int64_t)image->channels;
        form->shape[2] = (int64_t)image->height;
        form->shape[3] = (int64_t)image->width;
    }
}

static bool starts_with(const rk_attributes *native, size_t first, size_t second, size_t third, size_t fourth) {
    const uint32_t *shape = native->shape;
    return shape[0] == first && shape[1] == second && shape[2] == third && shape[3] == fourth;
}

/* Without a format the elements are in the order of the logical shape, and nothing says what a stride would mean. */
static bool place_flat(tensor_form *form, const rk_attributes *logical) {
    const rk_attributes *native = &form->native;
    size_t count = form->host_size / form->image.element_size;
    form->image = (layout_shape){1, 1, 1, count, form->image.element_size};
    form->host = form->device = layout_nchw(1, count);
    bool strided =
        native->rank && native->row_stride > native->shape[native->rank - 1] && native->padded_size > form->host_size;
    return !strided && native->element_count == count && (logical->rank != 4 || logical->format != RK_NHWC);
}

static bool place(tensor_form *form, const rk_attributes *logical) {
    const rk_attributes *native = &form->native;
    const layout_shape *image = &form->image;
    if (native->format == RK_NO_FORMAT || (native->format == RK_NCHW && native->rank != 4))
        return place_flat(form, logical);
    size_t stride = native->row_stride ? native->row_stride : image->width;
    if (logical->rank > 4 || stride < image->width)
        return false;
    switch (native->format) {
    case RK_NCHW:
        form->device = layout_nchw(image->channels, stride);
        return starts_with(native, image->images, image->channels, image->height, image->width);
    case RK_NHWC:
        form->device = layout_nhwc(image->channels, stride);
        return native->rank == 4 && starts_with(native, image->images, image->height, image->width, image->channels);
    case RK_NC1HWC2:
        /* C1 may be more than the channels need, so it is never computed. */
        form->device = layout_nc1hwc2(native->shape[1], native->shape[4], stride);
        return native->rank == 5 && (uint64_t)native->shape[1] * native->shape[4] >= image->channels &&
               starts_with(native, image->images, native->shape[1], image->height, image->width);
    default:
        return false;
    }
}

static bool fits_device_size(const tensor_form *form) {
    const size_t factors[] = {form->image.images, form->device.blocks, form->image.height, form->device.row_stride,
                              form->device.lanes};
    size_t size = form->image.element_size;
    for (size_t i = 0; i < COUNT_OF(factors); i++)
        if (!size_mul(size, factors[i], &size))
            return false;
    return size <= form->device_size;
}

static bool is_plain_copy(const tensor_form *form) {
    return memcmp(&form->host, &form->device, sizeof form->host) == 0;
}

static rabbet_status refuse_layout(const tensor_form *form, rabbet_error *error) {
    const rk_attributes *native = &form->native;
    int64_t shape[RK_MAX_RANK];
    for (size_t axis = 0; axis < native->rank; axis++)
        shape[axis] = native->shape[axis];
    return fail(error, RABBET_UNSUPPORTED,
                "it is %s, and rabbet cannot tell how that lies in the NPU's %s (format %u, row stride %u, %zu bytes)",
                type_format(form->dtype, form->rank, form->shape, NULL).text,
                type_format(form->dtype, native->rank, shape, NULL).text, native->format, native->row_stride,
                form->device_size);
}

rabbet_status form_derive(const rk_attributes *logical, const rk_attributes *native, host_order order,
                          tensor_form *out_form, rabbet_error *error) {
    if (logical->rank > RK_MAX_RANK || native->rank > RK_MAX_RANK)
        return fail(error, RABBET_UNSUPPORTED, "the runtime gives it a rank over %d", RK_MAX_RANK);
    *out_form = (tensor_form){.native = *native, .device_size = size_max(native->padded_size, native->dense_size)};
    if (order == CAMERA_FRAME) {
        if (logical->rank != 4 || logical->format != RK_NHWC || native->format != RK_NHWC)
            return fail(error, RABBET_UNSUPPORTED, "it cannot take camera frames, as the NPU does not read it as NHWC");
        out_form->native.type = RK_UINT8;
        out_form->dtype = RABBET_UINT8;
        out_form->image.element_size = 1;
    } else {
        TRY(take_type(out_form, error));
    }
    take_shape(out_form, logical, order);
    bool sound = shape_byte_size(out_form->dtype, out_form->rank, out_form->shape, &out_form->host_size) &&
                 out_form->host_size && place(out_form, logical) && fits_device_size(out_form);
    return sound && (out_form->image.element_size <= 4 || is_plain_copy(out_form)) ? RABBET_OK
                                                                                   : refuse_layout(out_form, error);
}

void form_write(const tensor_form *form, const void *host, void *device) {
    if (is_plain_copy(form))
        memcpy(device, host, form->host_size);
    else
        layout_copy(&form->image, form->host, host, form->device, device, (uint32_t)form->zero_point);
}

void form_read(const tensor_form *form, const void *device, void *host) {
    if (is_plain_copy(form))
        memcpy(host, device, form->host_size);
    else
        layout_copy(&form->image, form->device, device, form->host, host, 0);
}
