/* The layout of PEFT's adapters, as the keys of their tensors tell it. */
#ifndef RABBET_ADAPTER_PEFT_KEYS_H
#define RABBET_ADAPTER_PEFT_KEYS_H

#include "adapter/adapter.h"

/** Whether any tensor is named as an adapter's would be, by PEFT or by another trainer. */
bool peft_keys_suggest_adapter(const rabbet_adapter *adapter);

/** Makes the changes, with a scale of 1, and sets the rank. A tensor that cannot be applied becomes the obstacle. */
rabbet_status peft_keys_read(rabbet_adapter *adapter, rabbet_error *error);

#endif
