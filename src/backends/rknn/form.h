/* How one tensor lies in the caller's memory and in the NPU's, and copying between the two. */
#ifndef RABBET_BACKENDS_RKNN_FORM_H
#define RABBET_BACKENDS_RKNN_FORM_H
#include "backends/rknn/abi.h"
#include "kernels/layout/layout.h"
#include "tensor/tensor.h"

/** What the caller's tensor is like, where the runtime has an image. */
typedef enum host_order {
    CHANNELS_FIRST,
    CHANNELS_LAST,
    /** Channels last, in bytes that the runtime normalises. */
    CAMERA_FRAME,
} host_order;

typedef struct tensor_form {
    /** What memory is bound with. */
    rk_attributes native;
    rabbet_dtype dtype;
    size_t rank;
    int64_t shape[RK_MAX_RANK];
    /** 0 unless it is quantised. */
    float scale;
    int32_t zero_point;
    /** A tensor that is no image is one row of one channel. */
    layout_shape image;
    layout host;
    layout device;
    size_t host_size;
    size_t device_size;
} tensor_form;

/** Takes the runtime's two accounts of a tensor, and refuses what they do not settle. */
rabbet_status form_derive(const rk_attributes *logical, const rk_attributes *native, host_order order,
                          tensor_form *out_form, rabbet_error *error);

void form_write(const tensor_form *form, const void *host, void *device);
void form_read(const tensor_form *form, const void *device, void *host);

#endif
