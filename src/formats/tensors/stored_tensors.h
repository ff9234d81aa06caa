/* The named tensors that a file holds, as views of its bytes. */
#ifndef RABBET_FORMATS_TENSORS_STORED_TENSORS_H
#define RABBET_FORMATS_TENSORS_STORED_TENSORS_H

#include "base/arena.h"
#include "platform/file.h"
#include "rabbet/tensor.h"

enum {
    LIMIT_STORED_TENSORS = 1 << 20
};

/** Zero is an empty list. Names and shapes live in the arena, and data stays in the file. */
typedef struct stored_tensors {
    rabbet_named_tensor *items;
    size_t count;
    /** The LoRA rank that the file states, or 0. */
    size_t stated_rank;
} stored_tensors;

/** What a file says of one tensor, before any of it is believed. */
typedef struct tensor_record {
    const char *name;
    rabbet_dtype dtype;
    size_t rank;
    int64_t shape[RABBET_MAX_RANK];
    mapping data;
} tensor_record;

/** Fails if `rank` dimensions would not fit in the record. */
rabbet_status tensor_record_set_rank(tensor_record *record, size_t rank, rabbet_error *error);

/** Whether its type and shape account for exactly its data. */
bool tensor_record_fits(const tensor_record *record);

rabbet_status stored_tensors_add(stored_tensors *list, arena *memory, const tensor_record *record, rabbet_error *error);

typedef enum data_sharing {
    DATA_EXCLUSIVE,
    /** Tensors may have the very same bytes, and a tensor that is listed again counts once. */
    DATA_SHAREABLE,
} data_sharing;

/** Refuses overlaps and repeated names, and sorts by name. */
rabbet_status stored_tensors_finish(stored_tensors *list, data_sharing allowed, rabbet_error *error);

#endif
