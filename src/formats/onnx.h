/* ONNX's messages, read without copying the weights. */
#ifndef RABBET_FORMATS_ONNX_H
#define RABBET_FORMATS_ONNX_H

#include "base/arena.h"
#include "formats/onnx.pb-c.h"
#include "platform/file.h"
#include "rabbet/tensor.h"

enum {
    ONNX_STRING = 8,
    ONNX_EXTERNAL_LOCATION = 1,
    ONNX_INT_ATTRIBUTE = 2
};

/** The message lives in `memory`, except that each tensor's raw_data points into `file`. */
rabbet_status onnx_unpack(const ProtobufCMessageDescriptor *type, mapping file, arena *memory,
                          ProtobufCMessage **out_message, rabbet_error *error);

typedef rabbet_status onnx_visitor(ProtobufCMessage *message, void *user, rabbet_error *error);

/** Calls `visit` for each message of `type` at any depth: in subgraphs, attributes and functions too. */
rabbet_status onnx_visit(ProtobufCMessage *root, const ProtobufCMessageDescriptor *type, onnx_visitor *visit,
                         void *user, rabbet_error *error);

/** In a port's metadata: the name that callers know it by. */
#define ONNX_ALIAS_KEY "rabbet.name"
/** NULL if the port has none. */
const char *onnx_alias(const Onnx__ValueInfo *value);

/** Copies out a tensor's values, wherever the message keeps them. */
rabbet_status onnx_tensor_load(const Onnx__Tensor *message, rabbet_tensor **out_tensor, rabbet_error *error);

/** Where a tensor's external data is. */
typedef struct onnx_range {
    const char *file;
    uint64_t offset;
    uint64_t length;
} onnx_range;

rabbet_status onnx_external_range(const Onnx__Tensor *tensor, onnx_range *out_range, rabbet_error *error);

/** Like onnx_tensor_load, and also from a file in `folder`, which may be NULL. The file's name has been vetted. */
rabbet_status onnx_weight_load(const Onnx__Tensor *message, const char *folder, rabbet_tensor **out_tensor,
                               rabbet_error *error);

/** Reads a file that holds one tensor. Its name, or NULL if it has none, lives in `memory`. */
rabbet_status onnx_tensor_read(mapping file, arena *memory, rabbet_tensor **out_tensor, const char **out_name,
                               rabbet_error *error);

#endif
