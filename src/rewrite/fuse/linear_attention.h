/* Recognising a LinearAttention node that rabbet's kernel can run. */
#ifndef RABBET_REWRITE_FUSE_LINEAR_ATTENTION_H
#define RABBET_REWRITE_FUSE_LINEAR_ATTENTION_H

#include "rewrite/editor.h"

typedef struct linear_attention {
    int64_t query_heads;
    int64_t value_heads;
    /** 0 for the default. */
    float scale;
} linear_attention;

bool linear_attention_read(const editor *edit, const Onnx__Node *node, linear_attention *out);

#endif
