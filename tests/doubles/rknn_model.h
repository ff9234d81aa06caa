/* The stand-in's models: their tensors, how those lie in memory, and the few things that they compute. */
#ifndef RABBET_TESTS_DOUBLES_RKNN_MODEL_H
#define RABBET_TESTS_DOUBLES_RKNN_MODEL_H
#include "backends/rknn/abi.h"

#include <jansson.h>
#include <stdbool.h>

enum {
    MOST_TENSORS = 8,
    POISON = 0x7f
};

/** With the shape of one set. Only a rank of 4 has native attributes of its own. A file lists every image as NCHW, also
 * an input that the source model has as NHWC. */
typedef struct fake_tensor {
    rk_attributes logical;
    rk_attributes native;
    bool is_image;
    bool channels_last;
    size_t images, channels, height, width;
} fake_tensor;

/** `trailer` is a file's JSON, with what tests/rknn/models.c adds to it. */
fake_tensor fake_describe(const json_t *trailer, size_t index, size_t set);

/** False if a spare lane does not hold zero. A frame's bytes are normalised as (byte - 128) / 64. */
bool fake_load(const fake_tensor *tensor, const void *memory, bool is_frame, float *values);
void fake_store(const fake_tensor *tensor, const float *values, void *memory);

/** `values` has the inputs and then the outputs. False if the stand-in does not know the model. */
bool fake_compute(const json_t *trailer, const fake_tensor *tensors, float *const *values);

#endif
