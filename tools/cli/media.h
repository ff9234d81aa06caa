/* Images and sounds as a model's inputs and outputs. Each reader says on stderr what it did to the values. */
#ifndef RABBET_TOOLS_CLI_MEDIA_H
#define RABBET_TOOLS_CLI_MEDIA_H

#include "cli/flags.h"
#include "platform/file.h"
#include "rabbet/tensor.h"

typedef struct media_request {
    const char *path;
    mapping file;
    const rabbet_port *target;
    /** Reading a sound sets its `sample_rate`, if that was not given. */
    flags *options;
    /** The caller applies --mean and --std, so an image only gets the range that those are meant for. */
    bool keeps_types;
} media_request;

/** Each may set `*out_tensor` even after a failure. */
rabbet_status image_read(const media_request *request, rabbet_tensor **out_tensor, rabbet_error *error);
rabbet_status sound_read(const media_request *request, rabbet_tensor **out_tensor, rabbet_error *error);

/** Writes 16-bit WAV. `samples` are float32. */
rabbet_status sound_write(const char *path, const rabbet_tensor *samples, uint64_t rate, rabbet_error *error);

#endif
