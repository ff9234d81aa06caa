/* ONNX's protobuf messages. Only the files of this folder include this header. */
#ifndef RABBET_ONNX_MESSAGES_H
#define RABBET_ONNX_MESSAGES_H

#include "onnx/graph.h"
#include "onnx/onnx.pb-c.h"

enum {
    ONNX_STRING_TYPE = 8,
    ONNX_EXTERNAL_LOCATION = 1
};

enum {
    ONNX_FLOAT_ATTRIBUTE = 1,
    ONNX_INT_ATTRIBUTE = 2,
    ONNX_TEXT_ATTRIBUTE = 3,
    ONNX_INTS_ATTRIBUTE = 7
};

/** The key, in a port's metadata, of the name that callers know the port by. */
#define ONNX_ALIAS_KEY "rabbet.name"

/** The message lives in `memory`, except that each tensor's raw_data points into `file`. */
rabbet_status onnx_unpack(const ProtobufCMessageDescriptor *type, mapping file, arena *memory,
                          ProtobufCMessage **out_message, rabbet_error *error);

typedef rabbet_status onnx_message_visitor(ProtobufCMessage *message, void *user, rabbet_error *error);

/** Calls `visit` for each message of `type` at any depth: in subgraphs, attributes and functions too. */
rabbet_status onnx_visit(ProtobufCMessage *root, const ProtobufCMessageDescriptor *type, onnx_message_visitor *visit,
                         void *user, rabbet_error *error);

onnx_tensor onnx_tensor_view(Onnx__Tensor *message);
/** Borrows the shape and the elements. */
Onnx__Tensor onnx_tensor_message(const rabbet_tensor *values);
/** Makes the tensor external, borrowing the name of the file. False if memory ran out. */
bool onnx_tensor_point_at(Onnx__Tensor *message, onnx_range range, arena *memory);

/** NULL if the node lacks it. */
const Onnx__Attribute *onnx_attribute_message(const onnx_node *node, const char *name);
void onnx_add_attribute(onnx_model *model, onnx_node *node, Onnx__Attribute *attribute);

/** Makes the type that an input, an output or a value_info declares. NULL when memory has run out. */
Onnx__ValueInfo *onnx_declaration_make(arena *memory, rabbet_dtype dtype, size_t rank, const int64_t *sizes,
                                       const char *const *symbols);
/** Reads a declared type, which may be NULL. What it leaves open is unknown. */
void onnx_type_read(const Onnx__Type *type, onnx_type *out_type, onnx_shape *out_shape);

/** `pairs` has each key and then its value, which are borrowed. NULL when memory has run out. */
Onnx__Entry **onnx_entries_make(arena *memory, const char *const *pairs, size_t count);
/** NULL if no entry has the key. */
const char *onnx_entries_find(Onnx__Entry *const *entries, size_t count, const char *key);

/** "" for ONNX's own domain, however the file spells it. */
const char *onnx_domain_name(const char *domain);

/** 0 if none of the sets is for the domain. */
int64_t onnx_imported_version(Onnx__OperatorSet *const *sets, size_t count, const char *domain);

/** Puts each node after the nodes that it reads, and otherwise keeps their order. */
void onnx_sort(onnx_model *model);

#endif
