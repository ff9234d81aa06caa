/* The layout of adapters whose tensors are named after a prepared model's inputs. */
#ifndef RABBET_ADAPTER_INPUT_LAYOUT_H
#define RABBET_ADAPTER_INPUT_LAYOUT_H

#include "adapter/adapter.h"

/** Pairs the tensors as far as it can, and sets the rank. `stated_rank` is the file's own, or 0. */
rabbet_status input_layout_read(rabbet_adapter *adapter, size_t stated_rank, rabbet_error *error);

#endif
