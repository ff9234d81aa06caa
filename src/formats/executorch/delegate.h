/* ExecuTorch's delegates, and what can be told of their blobs without a runtime. */
#ifndef RABBET_FORMATS_EXECUTORCH_DELEGATE_H
#define RABBET_FORMATS_EXECUTORCH_DELEGATE_H

#include "formats/format.h"

/** Empty if the blob does not say. */
typedef struct blob_origin {
    char text[128];
} blob_origin;

typedef struct delegate_kind {
    const char *id;
    /** The format of its blobs; NULL if no backend takes them. */
    const model_format *format;
    /** May be NULL. */
    blob_origin (*read_origin)(mapping blob);
} delegate_kind;

/** Never NULL: a delegate that rabbet does not know has a kind that is all zeros. */
const delegate_kind *delegate_kind_named(const char *id);

blob_origin openvino_blob_origin(mapping blob);

#endif
