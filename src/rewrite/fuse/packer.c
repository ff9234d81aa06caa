/* Writing packed weights, and the nodes that read them. */
#include "rewrite/fuse/packer.h"

#include "base/checked.h"
#include "base/error.h"
#include "kernels/prefetch.h"
#include "onnx/emit.h"
#include "onnx/operators/operators.h"

#include <stdlib.h>

enum {
    /**
     * Packed matrices share one initializer, a bank, until it has this size. The vendor maps each initializer by
     * itself, and only a long mapping gets huge pages, which read a third faster. But it saves each through a copy in
     * memory.
     */
    BANK_BYTES = 128 << 20
};

static bool is_packing(const packer *work) {
    return work->status == RABBET_OK && !work->settings->only_plans;
}

rabbet_tensor *packer_load(packer *work, const onnx_value *constant) {
    rabbet_tensor *loaded = NULL;
    if (constant && is_packing(work))
        work->status = onnx_tensor_load(constant->constant, work->settings->source_dir, &loaded, work->error);
    return loaded;
}

uint8_t *packer_allocate(packer *work, const packed_format *format) {
    uint8_t *bytes = is_packing(work) ? calloc(round_up(packed_size(format), CACHE_LINE), 1) : NULL;
    if (!bytes && is_packing(work))
        work->status = fail_memory(work->error);
    return bytes;
}

bool packer_store(packer *work, onnx_model *model, uint8_t *bytes, packing *plan) {
    size_t size = round_up(packed_size(&plan->format), CACHE_LINE);
    if (bytes && !file_write(work->settings->packed_file, bytes, size))
        work->status = fail_system(work->error, "cannot write the packed weights");
    free(bytes);
    if (!work->bank || work->range.length >= BANK_BYTES) {
        work->bank = onnx_new_constant(model, RABBET_UINT8, ONNX_SHAPE(0), NULL);
        work->range = (onnx_range){PACKED_FILE_NAME, work->range.offset + work->range.length, 0};
    }
    plan->bank = work->bank;
    plan->offset = work->range.length;
    work->range.length += size;
    onnx_set_external_bytes(model, work->bank, work->range);
    return work->status == RABBET_OK;
}

bool have_one_layout(const packing *a, const packing *b) {
    return a->block_size == b->block_size && a->is_transposed == b->is_transposed && a->format.kind == b->format.kind &&
           a->format.columns == b->format.columns && a->format.depth == b->format.depth &&
           a->format.bits == b->format.bits && a->format.has_zero_points == b->format.has_zero_points;
}

bool packer_recall(const packer *work, const onnx_value *weights, packing *plan) {
    const packing *earlier = work->done[weights->id];
    if (!earlier || !have_one_layout(earlier, plan) || earlier->scales != plan->scales ||
        earlier->zero_points != plan->zero_points)
        return false;
    *plan = *earlier;
    return true;
}

void packer_remember(packer *work, onnx_model *model, const onnx_value *weights, const packing *plan) {
    work->done[weights->id] = onnx_checked(model, arena_copy(model->memory, plan, sizeof *plan));
}

onnx_node *emit_packed(onnx_model *model, const char *op_type, onnx_value *input, const packing *plan, onnx_value *bias,
                       onnx_value *result) {
    const packed_format *format = &plan->format;
    onnx_node *own = onnx_add_node(model, OWN_DOMAIN, op_type, ONNX_VALUES(input, plan->bank, bias));
    onnx_detach(model, result);
    onnx_add_output(model, own, result);
    onnx_set_int(model, own, "offset", (int64_t)plan->offset);
    onnx_set_int(model, own, "columns", (int64_t)format->columns);
    onnx_set_int(model, own, "depth", (int64_t)format->depth);
    onnx_set_int(model, own, "kind", format->kind);
    if (format->kind != PACKED_BLOCKS)
        return own;
    onnx_set_int(model, own, "bits", (int64_t)format->bits);
    onnx_set_int(model, own, "run_depth", (int64_t)format->run_depth);
    onnx_set_int(model, own, "has_zero_points", format->has_zero_points);
    onnx_set_int(model, own, "has_narrow_scales", format->has_narrow_scales);
    onnx_set_int(model, own, "is_gated", format->is_gated);
    return own;
}
